"""Small videos and pictures made for the tests, and a look inside the files that come out."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np


def picture(number=1, size=(96, 64)):
    """Smooth BGR with a red corner at the top left, and a patch whose brightness tells `number`."""
    width, height = size
    image = np.empty((height, width, 3), np.uint8)
    image[:] = np.linspace((60, 120, 40), (170, 150, 90), width)
    image[:16, :24] = (30, 30, 220)
    image[24:48, 32:64] = 8 * (number % 30) + 8
    return image


def number_of(frame):
    """The `number` of a `picture`, modulo 30."""
    return round((frame.bgr()[30:42, 40:56].mean() - 8) / 8)


def make_clip(
    path,
    *,
    count=12,
    size=(96, 64),
    rate=30,
    pts=None,
    tick=None,
    codec="libx264",
    options=None,
    turn=None,
    sound=None,
    muxing=None,
    **tags,
):
    """`turn` is (anticlockwise degrees, mirrored); `sound` is a codec; `tags` are set on the encoder."""
    tick = tick or 1 / Fraction(rate)
    with av.open(str(path), "w", options=muxing) as container:
        options = options or ({"crf": "10"} if codec == "libx264" else {"qmax": "2"})
        stream = container.add_stream(codec, rate, options, width=size[0], height=size[1], time_base=tick)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        pixels = stream.codec_context.pix_fmt
        audio = sound and container.add_stream(sound, 16_000, layout="mono")
        for number, stamp in enumerate(pts or range(count), 1):
            frame = av.VideoFrame.from_ndarray(picture(number, size), format="bgr24").reformat(format=pixels)
            frame.pts, frame.time_base = stamp, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:  # silence, then a tone from 0.2 s on
            time = np.arange(round(16_000 * count / rate)) / 16_000
            wave = (np.sin(2 * np.pi * 500 * time) * 0.5 * (time >= 0.2)).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            container.mux(audio.encode(frame) + audio.encode(None))
    return path


def make_photo(path, image, orientation):
    """A JPEG with an EXIF orientation and a camera's name."""
    entries = struct.pack(">HHHI4sHHIHHI", 2, 0x010F, 2, 4, b"Zq9\0", 0x0112, 3, 1, orientation, 0, 0)
    exif = b"Exif\0\0MM\0*\0\0\0\x08" + entries
    jpeg = cv2.imencode(".jpg", image)[1].tobytes()
    path.write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:])
    return path


def frame_times(path):
    with av.open(str(path)) as container:
        return [frame.pts * frame.time_base for frame in container.decode(video=0)]


def sound_packets(path):
    with av.open(str(path)) as container:
        return [(packet.pts * packet.time_base, bytes(packet)) for packet in container.demux(audio=0) if packet.size]


def tone_start(path):
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            loud = np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.25)
            if len(loud):
                return frame.time + loud[0] / frame.sample_rate


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()
