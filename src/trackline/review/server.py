"""The web server: the page's own files, and a few calls that pass straight to the `Session`."""

import json
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, HTTPException, Query, Request
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse, Response

from trackline.errors import InputError, MissingExtraError
from trackline.privacy.settings import Style
from trackline.review.journal import Action, ConflictError
from trackline.review.session import Session

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    b"img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"no-referrer",
    b"x-content-type-options": b"nosniff",
}
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"

_App = Callable[[Any, Any, Any], Awaitable[None]]


def make_app(session: Session, token: str, port: int) -> _App:
    """The application for one session, under the path ``/token/``."""
    app = FastAPI(openapi_url=None)
    page = {file.name: file for file in _PAGE.iterdir() if file.suffix in _TYPES}

    def refuse(request: Request, error: Exception) -> Response:
        return JSONResponse({"error": str(error)}, 409 if isinstance(error, ConflictError) else 422)

    for kind in (InputError, MissingExtraError, OSError):
        app.add_exception_handler(kind, refuse)

    @app.get("/state")
    def state(version: int = -1) -> Response:
        return JSONResponse(session.status(version))

    @app.post("/do")
    def do(action: Annotated[Action, Body(discriminator="do")], revision: int) -> Response:
        session.do(action, revision)
        return state()

    @app.post("/start/{job}")
    def start(job: str, revision: int, options: Annotated[dict[str, Any], Body()]) -> Response:
        session.start(job, options, revision)
        return state()

    @app.post("/cancel")
    def cancel() -> Response:
        session.cancel()
        return state()

    @app.get("/frame/{number}")
    def frame(
        number: int,
        side: Annotated[int, Query(ge=16)] = 1280,
        show: Literal["trial", "tracks", "masks"] = "tracks",
        paint: Style | None = None,
    ) -> Response:
        """A line of JSON with what to draw, and then the picture, so that the two are never out of step."""
        marks, picture = session.frame(number, side, show, paint)
        return Response(json.dumps(marks).encode() + b"\n" + picture, media_type="application/octet-stream")

    @app.get("/thumbnail/{id}")
    def thumbnail(id: int) -> Response:
        return Response(session.thumbnail(id), media_type="image/jpeg")

    @app.get("/preview")
    def preview() -> Response:
        return Response(session.preview, media_type="image/jpeg")

    @app.get("/exports/{name}")
    def export(name: str) -> Response:
        if (path := session.exported(name)) is None:
            raise HTTPException(404)
        if path.suffix == ".html":
            return FileResponse(path, headers={"content-security-policy": _REPORT_POLICY})
        return FileResponse(path, filename=path.name)

    @app.get("/")
    @app.get("/{name}")
    def file(name: str = "index.html") -> Response:
        if name not in page:
            raise HTTPException(404)
        return Response(page[name].read_bytes(), media_type=_TYPES[page[name].suffix])

    return _guarded(app, token, port)


def _guarded(app: _App, token: str, port: int) -> _App:
    """Let in only requests with the token, for this host and from its own page. Nothing may be cached."""
    hosts = [f"{name}:{port}".removesuffix(":80").encode() for name in ("127.0.0.1", "localhost")]

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((_HEADERS | dict(message["headers"])).items())
            await send(message)

        headers, (given, _, rest) = dict(scope["headers"]), scope["path"][1:].partition("/")
        own = b"http://" + headers.get(b"host", b"")
        if (
            secrets.compare_digest(given.encode(), token.encode())
            and headers.get(b"host") in hosts
            and headers.get(b"origin", own) == own
        ):
            moved = Response(status_code=307, headers={"location": f"/{token}/"})
            answer: _App = app if rest or scope["path"].endswith("/") else moved
        else:
            answer = PlainTextResponse("Open the whole address that trackline review printed.", 403)
        await answer(scope | {"root_path": f"/{token}"}, receive, send_with_headers)

    return guard
