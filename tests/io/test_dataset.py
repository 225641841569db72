import pytest

from trackline import InputError, read_detections
from trackline.io.tables.dataset import find_sequences

SEQINFO = "\ufeff[sequence]\r\n  name = a\r\n  FrameRate = 12,5\r\n  seqLength=3\r\n  imWidth=64\r\n  imHeight=48\r\n"


@pytest.fixture
def dataset(tmp_path):
    files = {
        "a/seqinfo.ini": SEQINFO,
        "a/det/yolo.txt": "3,-1,1,1,2,2,1\n",
        "a/gt/gt.txt": "",
        "b/det/yolo.txt": "",
        "b/det/other.csv": "",
        "notes/readme.txt": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


def test_sequences_and_their_files(dataset):
    a, b = find_sequences(dataset)
    assert (a.name, a.truth) == ("a", dataset / "a/gt/gt.txt")
    assert (b.truth, b.footage.fps) == (None, None)
    assert (a.detections().name, b.detections("other").name) == ("yolo.txt", "other.csv")
    assert (find_sequences(dataset / "a"), find_sequences(dataset / "notes")) == ([a], [])
    with pytest.raises(InputError, match="one of other, yolo"):
        b.detections()


def test_seqinfo_above_a_detection_file_describes_it(dataset):
    table = read_detections(dataset / "a/det/yolo.txt")
    assert (table.footage.fps, table.footage.length, table.footage.size, table.time[0]) == (12.5, 3, (64, 48), 0.16)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[Sequence]\nframeRate=fast\n", "frameRate is 'fast'"),
        ("[Sequence]\nseqLength=2\n", "only 2 frames"),
        ("frameRate=3\n", r"\[Sequence\]"),
    ],
)
def test_a_wrong_seqinfo_is_named(dataset, text, message):
    (dataset / "a/seqinfo.ini").write_text(text)
    with pytest.raises(InputError, match=message):
        read_detections(dataset / "a/det/yolo.txt")
