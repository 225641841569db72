"""`trackline review`: a local page for setting up, watching and correcting. It holds no tracking logic."""

import logging
import secrets
import socket
import threading
import webbrowser
from contextlib import closing, suppress
from pathlib import Path

from trackline.errors import InputError, require

_log = logging.getLogger(__name__)


def review(
    video: Path,
    table: Path | None = None,
    *,
    masks: bool = False,
    config: Path | None = None,
    out: Path | None = None,
    port: int = 0,
    browser: bool = True,
) -> None:
    """Serve the page on this computer only, until Ctrl-C. The arguments are the command's."""
    require("fastapi", "uvicorn", "av", "cv2", "jinja2")
    from trackline.review.session import Session

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} ({error}): choose another, or leave out --port") from error
    with listener, closing(Session(video, table, masks=masks, config=config, folder=out)) as session:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        logging.getLogger("trackline.analysis").setLevel(logging.WARNING)  # the page says what each edit did
        address = f"http://127.0.0.1:{port}/{token}/"
        print(address, flush=True)
        folder = session.files.folder
        _log.info("Open that address in a browser. Your work is saved in %s. Press Ctrl-C to stop.", folder)
        if browser:
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        import uvicorn  # only now, so that the browser starts meanwhile

        from trackline.review.server import make_app

        settings = uvicorn.Config(
            make_app(session, token, port), log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(settings).run([listener])
