import numpy as np
import pytest

pytest.importorskip("av")
cv2, heif = pytest.importorskip("cv2"), pytest.importorskip("pillow_heif")

from PIL import Image, ImageSequence  # noqa: E402

from tests.io.clips import difference, number_of, picture  # noqa: E402
from trackline import InputError, anonymize  # noqa: E402
from trackline.io.video import Video  # noqa: E402
from trackline.io.video_writer import write_video  # noqa: E402


def in_pillow(image):
    return Image.fromarray(np.ascontiguousarray(image[..., ::-1]))


def copy(source, out):
    video = Video(source)
    with write_video(out, video) as writer:
        for frame in video.frames():
            image = frame.bgr()
            image[:8, -8:] = 0
            writer.write(frame, image)
    return out


@pytest.mark.parametrize("name", ["a.HEIC", "a.avif", "heic inside.jpg", "a.jfif"])
def test_a_phones_photo_is_read_upright_and_written_without_its_tags(tmp_path, name):
    exif, path = Image.Exif(), tmp_path / name
    exif[0x0112], exif[0x010F] = 6, "Zq9"
    if "heic" in name.lower():
        heif.from_pillow(in_pillow(picture())).save(path, exif=exif.tobytes(), quality=90)
    else:
        in_pillow(picture()).save(path, exif=exif.tobytes(), quality=95)
    out = copy(path, tmp_path / f"b{path.suffix}")
    for video in (Video(path), Video(out)):
        [frame] = video.frames()
        assert video.is_still and difference(frame.bgr()[8:], np.rot90(picture(), -1)[8:]) < 4
    assert b"Zq9" in path.read_bytes() and b"Zq9" not in out.read_bytes()
    path.write_bytes(path.read_bytes()[:-150])
    with pytest.raises(InputError, match="0 frames were read"):
        Video(path)


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif", ".jpg"])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_what_transparency_hides_stays_hidden(tmp_path, mode, suffix):
    pixels = np.full((64, 96, 4), (90, 90, 90, 255), np.uint8)
    pixels[32:] = (40, 40, 40, 0)
    source = Image.fromarray(pixels)
    (source.quantize(2) if mode == "P" else source.convert(mode)).save(tmp_path / "a.png")
    out = np.asarray(Image.open(copy(tmp_path / "a.png", tmp_path / f"b{suffix}")).convert("RGBA"))
    assert out[20, 20].tolist() == pytest.approx([90, 90, 90, 255], abs=2)
    assert out[2, -2].tolist() == pytest.approx([0, 0, 0, 255], abs=2)
    assert out[50, 20].tolist() == ([255] * 4 if suffix == ".jpg" else [0] * 4)


@pytest.mark.parametrize("count", [2, 5])
def test_every_page_of_a_tiff_is_read_masked_and_written(tmp_path, count):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [picture(number) for number in range(1, count + 1)])
    assert [number_of(frame) for frame in Video(tmp_path / "a.tif").frames()] == list(range(1, count + 1))
    assert [number_of(frame) for frame in Video(tmp_path / "a.tif").pick([2])] == [2]
    anonymize(tmp_path / "a.tif", tmp_path / "b.tif", detector=lambda image: [[2, 2, 20, 14, 0.9, 0]])
    pages = [np.asarray(page) for page in ImageSequence.Iterator(Image.open(tmp_path / "b.tif"))]
    assert [page[36, 48, 0] for page in pages] == [8 * number + 8 for number in range(1, count + 1)]
    assert all(page[2:14, 2:20, 0].max() < 200 for page in pages)
    with pytest.raises(InputError, match=r"\.tif"):
        copy(tmp_path / "a.tif", tmp_path / "b.jpg")


def test_a_tiffs_thumbnail_is_no_page_and_other_sizes_are_refused(tmp_path):
    large, small = in_pillow(picture(1)), in_pillow(picture(2)).resize((24, 16))
    large.save(tmp_path / "two.tif", save_all=True, append_images=[small])
    small.encoderinfo = {"tiffinfo": {254: 1}}
    large.save(tmp_path / "one.tif", save_all=True, append_images=[small])
    assert Video(tmp_path / "one.tif").length == 1
    with pytest.raises(InputError, match=r"page 2 of .* is 24 x 16"):
        list(Video(tmp_path / "two.tif").frames())
    with pytest.raises(InputError, match="has 2 pages"):
        list(Video(tmp_path).frames())


def test_a_16_bit_stack_is_scaled_and_not_clipped(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), [np.full((16, 16), level * 257, np.uint16) for level in (40, 200)])
    assert [frame.bgr().mean() for frame in Video(tmp_path / "a.tif").frames()] == pytest.approx([40, 200], abs=1)
