"""Open a camera or the address of a stream with FFmpeg, checking the certificate of an encrypted one."""

import os
import re
import ssl
import sys
import urllib.request
from base64 import b64encode
from functools import partial
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import av
import certifi

from trackline.errors import InputError
from trackline.io.kinds import public_name
from trackline.io.video.decode import ANY_TAGS

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp")
PLAYLISTS = ("hls", "dash")
"""The formats that deliver several seconds of video at once."""
UNCHECKED_VARIABLE = "TRACKLINE_ANY_CERTIFICATE"
READ_TIMEOUT = 5.0

_OPEN_TIMEOUT, _PLAYLIST_TIMEOUT = 10.0, 60.0
_PLAYLIST_ENTRY = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"]+', re.MULTILINE)
_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0", "rtsp_flags": "prefer_tcp"}


def connect(source: str, *, again: bool = False) -> Any:
    """An open container with video in it. `again` says that a playlist's older segments have been seen already."""
    if source.isdecimal() or source.startswith("/dev/"):
        address, format, options = _device(source)
        container = av.open(address, format=format, options=options, timeout=(_OPEN_TIMEOUT, READ_TIMEOUT))
    else:
        try:
            container = _open_address(source, ".m3u8" in source.lower(), again)
        except av.ArgumentError:  # its format is not on the whitelist, so it is a playlist after all
            container = _open_address(source, True, again)
    if not any(stream.codec_context for stream in container.streams.video):
        container.close()
        raise OSError(0, "it sends no video")
    return container


def cause_of(error: Any) -> str:
    """An error in words, without the address, which FFmpeg's own message includes."""
    return "no answer" if isinstance(error, av.ExitError) else str(error.strerror)


def cannot_open(source: str, error: Exception) -> InputError:
    """The error for a failed `connect`, with its likely cure."""
    cure = "check that it is on and reachable"
    if isinstance(error, av.ProtocolNotFoundError):
        cure = f"this build of PyAV reads {', '.join(SCHEMES)}, so relay it as one of those"
    # FFmpeg reports a certificate that it refuses as a plain input/output error.
    elif source.lower().startswith(("https", "rtsps", "rtmps")) and getattr(error, "errno", None) == 5:
        cure += (
            ", and that its certificate is valid for this host name. To trust a camera's own certificate, set "
            f"SSL_CERT_FILE to a copy of it; to accept any, which exposes the password, set {UNCHECKED_VARIABLE}=1"
        )
    return InputError(f"cannot open {public_name(source)} ({cause_of(error)}): {cure}")


def _open_address(address: str, is_playlist: bool, again: bool) -> Any:
    if address.partition(":")[0].lower() not in (*SCHEMES, "srt"):  # srt needs a PyAV that was built with it
        raise InputError(f"{public_name(address)} is not a kind of stream that is read: use {', '.join(SCHEMES)}")
    options, keywords = _OPTIONS | ({"live_start_index": "-1"} if again else {}), dict(ANY_TAGS)
    if not is_playlist:  # opening a playlist already fetches segments, and must not be done with these options
        options["format_whitelist"] = ",".join(sorted(av.formats_available - set(PLAYLISTS)))
    checked = os.environ.get(UNCHECKED_VARIABLE) != "1"
    options |= {"tls_verify": "1", "ca_file": _trusted_certificates()} if checked else {"tls_verify": "0"}
    if is_playlist and address.lower().startswith("https"):
        # FFmpeg does not pass `tls_verify` on to a playlist's later requests, so Python makes them all.
        options |= {"http_persistent": "0", "http_multiple": "0"}
        keywords |= {"io_open": partial(_fetch, _opener(checked)), "format": "hls"}
    timeout = (_OPEN_TIMEOUT, _PLAYLIST_TIMEOUT if is_playlist else READ_TIMEOUT)
    return av.open(address, options=options, timeout=timeout, **keywords)


def _trusted_certificates() -> str:
    """The file of root certificates. The FFmpeg in PyAV's wheels does not know where this system keeps them."""
    return os.environ.get("SSL_CERT_FILE") or ssl.get_default_verify_paths().cafile or certifi.where()


def _opener(checked: bool) -> urllib.request.OpenerDirector:
    """An HTTP client for one playlist, which keeps cookies. It accepts any certificate unless `checked`."""
    context = ssl.create_default_context(cafile=_trusted_certificates() if checked else None)
    if not checked:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=context), urllib.request.HTTPCookieProcessor()
    )


def _fetch(opener: urllib.request.OpenerDirector, address: str, flags: int, options: dict[str, str]) -> BytesIO:
    """A playlist, key or segment, for FFmpeg's `io_open`."""
    parts = urlsplit(address.removeprefix("crypto+"))
    login, _, host = parts.netloc.rpartition("@")
    if parts.scheme not in (("https",) if login else ("https", "http", "data")):
        raise OSError(0, "its playlist names a segment that is not at an https address")
    request = urllib.request.Request(parts._replace(netloc=host).geturl())
    if login:
        request.add_unredirected_header("Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}")
    if "end_offset" in options:
        request.add_header("Range", f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}")
    try:
        with opener.open(request, timeout=_OPEN_TIMEOUT) as response:
            content, moved = response.read(), urlsplit(response.url)
    except (OSError, HTTPException) as error:
        raise OSError(5, str(getattr(error, "reason", type(error).__name__))) from None
    if address.startswith("crypto+"):
        return BytesIO(_decrypted(content, options["key"], options["iv"]))
    if moved.geturl() != request.full_url and content.startswith(b"#EXTM3U"):
        # FFmpeg cannot see the redirect, and would resolve the entries against the old address.
        base = (moved._replace(netloc=parts.netloc) if moved[:2] == (parts.scheme, host) else moved).geturl()
        content = _PLAYLIST_ENTRY.sub(lambda entry: urljoin(base, entry[0]), content.decode(errors="replace")).encode()
    return BytesIO(content)


def _decrypted(segment: bytes, key: str, iv: str) -> bytes:
    """A segment that HLS has encrypted with AES-128, decrypted by FFmpeg. `key` and `iv` are hexadecimal."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "segment")).write_bytes(segment)
        with av.open(f"crypto+file:{path}", "r", "data", {"key": key, "iv": iv}) as plain:
            return b"".join(bytes(packet) for packet in plain.demux() if packet.size)


def _device(source: str) -> tuple[str, str, dict[str, str]]:
    """FFmpeg's name, driver and options for a local camera."""
    if not source.isdecimal():
        return source, "v4l2", {}
    if sys.platform == "darwin":
        return f"{source}:none", "avfoundation", {"framerate": "30"}
    if sys.platform == "win32":
        cameras = [device.name for device in av.enumerate_input_devices("dshow") if "video" in device.media_types]
        if int(source) >= len(cameras):
            raise OSError(0, f"there are {len(cameras)} cameras, numbered from 0")
        return f"video={cameras[int(source)]}", "dshow", {}
    return f"/dev/video{int(source)}", "v4l2", {}
