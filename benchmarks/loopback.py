"""A network camera and a Ray cluster on this machine's loopback, for the benchmarks and the tests."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import av

# Without the second, Ray listens on the machine's outward address.
RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "disabled",
}


class Camera:
    """Serves BGR images over and over, in real time, over HTTP: as H.264 in MPEG-TS, or as multipart JPEG.

    `sent` holds the moment, by `time.monotonic`, at which each frame left.
    """

    def __init__(self, images, fps=30, jpeg=False):
        self.sent, self.port, self._fps, self._jpeg = [], 0, fps, jpeg
        self._size = images[0].shape[1::-1]
        encoder = av.CodecContext.create("mjpeg" if jpeg else "libx264", "w")
        encoder.width, encoder.height = self._size
        encoder.pix_fmt, encoder.time_base = "yuvj420p" if jpeg else "yuv420p", Fraction(1, fps)
        encoder.options = {} if jpeg else {"tune": "zerolatency", "preset": "ultrafast", "g": str(fps)}
        packets = []
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts = number
            packets += encoder.encode(frame)
        self._packets = [bytes(packet) for packet in packets + encoder.encode()]

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/stream"

    def __enter__(self):
        """Start, on the same port as before."""
        listener, self._stopping = socket.create_server(("127.0.0.1", self.port)), threading.Event()
        self.port = listener.getsockname()[1]
        listener.settimeout(0.05)
        self._thread = threading.Thread(target=self._serve, args=(listener,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _serve(self, listener):
        with listener:
            while not self._stopping.is_set():
                with suppress(OSError, av.FFmpegError), listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    client.recv(65536)
                    kind = "multipart/x-mixed-replace;boundary=ffmpeg" if self._jpeg else "video/mp2t"
                    client.sendall(f"HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n".encode())
                    with client.makefile("wb", 0) as file:
                        self._play(file)

    def _play(self, file):
        options = {"flush_packets": "1", "max_delay": "0"}
        with av.open(file, "w", format="mpjpeg" if self._jpeg else "mpegts", options=options) as container:
            width, height = self._size
            stream = container.add_mux_stream("mjpeg" if self._jpeg else "h264", self._fps, width=width, height=height)
            start, number = time.monotonic(), 0
            while not self._stopping.wait(start + number / self._fps - time.monotonic()):
                packet = av.Packet(self._packets[number % len(self._packets)])
                packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, self._fps), number, number
                self.sent.append(time.monotonic())
                container.mux(packet)
                number += 1


@contextmanager
def ray_cluster(*import_paths):
    """Two nodes of one core each. Yields the address, and the environment that a client needs."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder:  # short, since it will hold Unix sockets
        environment = os.environ | RAY_ENVIRONMENT | {"RAY_TMPDIR": folder}
        paths = [*map(str, import_paths), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-P", __file__], env=environment, text=True, **pipes) as process:
            yield next(line for line in process.stdout if line.startswith("127.0.0.1:")).strip(), environment


def _hold_cluster():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # This server asks the cloud providers' metadata addresses where it runs, even with usage reporting off.
    assert hasattr(Node, "start_api_server")
    Node.start_api_server = lambda *_, **__: None
    cluster = Cluster(enable_token_auth=False)
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _hold_cluster()
