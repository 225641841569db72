"""HTTP, HLS and RTSP servers on this machine's loopback, with or without TLS."""

import re
import socketserver
import ssl
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

from tests.io.clips import make_clip


@contextmanager
def serving(answer, tls=None):
    """Yield the port, and the list of requests. `answer(request, send)` returns True to keep the connection open."""
    requests = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                connection = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                with connection, connection.makefile("rb") as lines:
                    while request := b"".join(iter(lambda: lines.readline().strip(b"\r").lstrip(b"\n"), b"")):
                        requests.append(request.decode(errors="replace"))
                        if not answer(requests[-1], connection.sendall):
                            return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1], requests
        finally:
            server.shutdown()


def files(content_of, *, sized=True):
    """An HTTP answer that ignores Range. `content_of` takes a file's name."""

    def answer(request, send):
        content = content_of(request.split()[1].lstrip("/"))
        length = f"Content-Length: {len(content)}\r\n" if sized else ""
        send(f"HTTP/1.1 200 OK\r\n{length}Connection: close\r\n\r\n".encode() + content)

    return answer


def hls(folder, *, segments=4, frames=10, rate=25, base=lambda: ""):
    """A live playlist, which gains a segment in real time and then ends."""
    options, length = {"g": str(frames), "bf": "0", "crf": "10"}, frames / rate
    parts = [
        make_clip(folder / "part.ts", pts=range(k * frames, (k + 1) * frames), rate=rate, options=options).read_bytes()
        for k in range(segments)
    ]
    starts = []

    def content_of(name):
        if name.endswith(".ts"):
            return parts[int(name.removesuffix(".ts"))]
        starts.append(time.monotonic())
        count = min(2 + int((starts[-1] - starts[0]) / length), segments)
        listed = "".join(f"#EXTINF:{length},\n{base()}{k}.ts\n" for k in range(count))
        return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n{listed}{'#EXT-X-ENDLIST' * (count == segments)}\n".encode()

    return files(content_of)


def rtsp(folder, *, count=25, rate=50):
    """An RTSP camera (RFC 2326) that asks for a password, and sends H.264 over the same connection (RFC 6184)."""
    stream = make_clip(folder / "a.h264", count=count, options={"bf": "0", "x264-params": "aud=1"}).read_bytes()
    frames = [re.split(b"\0?\0\0\1", frame)[1:] for frame in stream.split(b"\0\0\0\1\x09")[1:]]
    sdp = "v=0\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def answer(request, send):
        method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
        status, rest = "200 OK", "\r\n"
        if "Authorization" not in request:
            status, rest = "401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n\r\n'
        elif method == "DESCRIBE":
            rest = f"Content-Type: application/sdp\r\nContent-Length: {len(sdp)}\r\n\r\n{sdp}"
        elif method == "SETUP":
            rest = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nSession: 1\r\n\r\n"
        send(f"RTSP/1.0 {status}\r\nCSeq: {number}\r\n{rest}".encode())
        if method != "PLAY":
            return True
        sequence = 0
        for place, units in enumerate(frames):
            for unit in units:
                sequence += 1
                head = struct.pack(">BBHII", 0x80, 96 | 0x80 * (unit is units[-1]), sequence, place * 90_000 // rate, 1)
                send(struct.pack(">cBH", b"$", 0, len(head + unit)) + head + unit)
            time.sleep(1 / rate)
        return False

    return answer


def certificate(folder, name, host="127.0.0.1"):
    """A new self-signed certificate's file, and a server's TLS context that presents it."""
    path, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=test"
    names = f"subjectAltName={'IP' if host[0].isdigit() else 'DNS'}:{host}"
    subprocess.run([*command.split(), "-addext", names, "-keyout", key, "-out", path], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)
    return path, context
