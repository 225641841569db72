from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trackline import Detections, InputError, Source, Tracks, read_detections, read_tracks, write_tracks
from trackline.io.tables.files import read_camera_motion
from trackline.io.tables.writers import encode_tracks
from trackline.tables import Footage

MOT = "1,3,10.5,20,30,40.25,0.9\n1,4,1200,20,30,40,0.5\n2,3,11.5,21,30,40,0.75\n"
CSV = "frame,id,x,y,w,h,score\n" + MOT
BOXES = [[10.5, 20, 40.5, 60.25], [1200, 20, 1230, 60], [11.5, 21, 41.5, 61]]
KITTI = (
    "0 -1 DontCare -1 -1 -10 5 5 9 9 -1 -1 -1 -1000 -1000 -1000 -10\n"
    "0 0 Van 0 1 -1.5 10.5 20 40.5 60.25 2 1.8 4.4 -4.5 1.8 13.4 -2.1\n"
    "3 0 Car 1 2 -1.5 11.5 21 41.5 61 2 1.8 4.4 -4.5 1.8 13.4 -2.1\n"
)


FORMS = {
    "plain": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "spaces": lambda text: text.replace(",", " "),
    "aligned": lambda text: "  " + text.replace(",", "   ").replace("\n", " \n  "),
    "comma and space": lambda text: text.replace(",", ", "),
    "quoted": lambda text: "".join('"' + line.replace(",", '", "') + '"\n' for line in text.splitlines()),
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "upper case": str.upper,
    "title": lambda text: "Camera 3 on Monday,,,,,,\n\n" + text,
    "title with commas": lambda text: "Camera 3, the hall, Monday\n" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,\n \n"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "no last newline": str.rstrip,
    "thousands marks": lambda text: text.replace(",", ";").replace("1200", "1,200"),
    "German thousands": lambda text: text.replace(",", ";").replace(".", ",").replace("1200", "1.200,0"),
    "French thousands": lambda text: text.replace(",", ";").replace(".", ",").replace("1200", "1\u202f200"),
    "full-width digits": lambda text: text.replace("10.5", "\uff11\uff10\uff0e\uff15"),
    "units": lambda text: text.replace("score\n", "score\n-,-,px,px,px,px,\n"),
    "no units": lambda text: text.replace("score\n", "score\n-,-,-,-,-,-,\n"),
    "ids like 3.0": lambda text: text.replace(",3,", ",3.0,").replace("2,3.0", "2.0e0,3.0"),
}


@pytest.mark.parametrize("text", [MOT, CSV], ids=["mot", "csv"])
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_give_the_clean_result(saved, text, form):
    tracks = read_tracks(saved(FORMS[form](text)))
    assert tracks.box.tolist() == BOXES
    assert (tracks.frame.tolist(), tracks.id.tolist(), tracks.score.tolist()) == (
        [1, 1, 2],
        [3, 4, 3],
        [0.9, 0.5, 0.75],
    )
    assert not tracks.extra


@pytest.mark.parametrize(
    "text",
    [
        "Y2,X2,Y1,X1,Frame\n60,40,20,10,1\n",
        "frame_id,xmin,ymin,xmax,ymax\n1,10,20,40,60\n",
        "frame,cx,cy,Width (px),Height (px)\n1,25,40,30,40\n",
        "frame,bb_left,bb_top,bb_width,bb_height,x,y,z\n1,10,20,30,40,-1,-1,-1\n",
        "# frame x y w h\n1 10 20 30 40\n",
        "Exported 2024-05-01, camera 2, run 7, by, the, lab\nframe,x,y,w,h,^a$\n1,10,20,30,40,a 1 2 3 4 5 6 7\n",
        ",frame,x,y,w,h\n0,1,10,20,30,40\n",
    ],
)
def test_columns_are_found_by_name(saved, text):
    detections = read_detections(saved(text))
    assert (detections.box.tolist(), detections.score.tolist()) == ([[10, 20, 40, 60]], [1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MOT + "\n3,3,ten,2,3,4,1\n", "line 5: x is 'ten'"),
        ("1,3,ten,two,three,four,\n" + MOT, "line 1: x is 'ten'"),
        (MOT + "3,3,1,2,3", "line 4: h is empty"),
        (MOT + "3,3,1,2,3,4", "line 4: score is empty"),
        (MOT + "3,3,n/a,2,3,4,1", "line 4: x is 'n/a'"),
        (MOT + "2.5,3,1,2,3,4,1", "line 4: frame is '2.5': a whole number"),
        (MOT + "1e30,3,1,2,3,4,1", "line 4: .*limit"),
        (CSV + "-1,3,1,2,3,4,1", "line 5: .*count from 1"),
        (CSV + "3,3,1,2,3,4,1,9", "line 5: .*header has fewer columns"),
        (MOT * 20 + "3,3,1,2,3,4,1,9", "line 61: 8 columns"),
        ('frame,x,y\n1,"1,234",5\n', "line 2: x is '1,234'.*thousands"),
        ("frame;x;y\n1;1.234;5\n", "line 2: x is '1.234'.*thousands"),
        ("1,-1,10,5,20,5,30,5,40,5,0,9\n", "12 columns and no header"),
        ("1,100,120,140,180,0.9\n", "like a score"),
        ("1,10,20,30,40\n", "5 columns and no header"),
        ("bild,nr,links,oben,breite,hoehe\n1,1,2,3,4,5\n", "no column named frame.*'bild'"),
        ("frame,x,y,w\n1,2,3,4\n", "needs the columns"),
        ("frame,x,y,X\n1,2,3,4\n", "'x' and 'X'"),
        ("frame,time,x,y\n1,5,3,4\n2,4,3,4\n", "line 3: time"),
        ("frame,time,x,y\n1,0,3,4\n2,#REF!,3,4\n", "line 3: time is '#REF!'"),
        ("video,frame,x,y\na,1,3,4\nb,1,3,4\n", "several sequences"),
        ("frame;x;y\n1;1,234;5\n2;1,5;5\n3;2.5;5\n4;1.234,5;5\n", "line 5: x is '1.234,5'"),
        ("frame,time,x,y\n,ms,px,px\n1,40,3,4\n", "line 2: frame is empty"),
        (KITTI.replace("Van", "Mini Van"), "line 2: truncated is 'Van'"),
        ("Hello\n", "not a table"),
        (bytes(range(256)), "UTF-8"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_detections(saved(content))


@pytest.mark.parametrize(("name", "message"), [("a.parquet", "damaged"), ("a.xlsx", "save the table as CSV")])
def test_other_files_are_named(saved, name, message):
    with pytest.raises(InputError, match=message):
        read_detections(saved(MOT, name))
    with pytest.raises(InputError, match="does not exist"):
        read_detections("no-" + name)


@pytest.mark.parametrize("text", ["", "\n\n", "frame,time,id,x,y,w,h,score,class\n"])
def test_an_empty_file_is_an_empty_table(saved, text):
    assert read_detections(saved(text)).box.shape == read_tracks(saved(text)).box.shape == (0, 4)


def test_detections_keep_their_order_and_tracks_are_sorted(saved):
    path = saved("500,1,1,1,2,2,-1\n1,1,5,5,2,2,-1\n2,-1,nan,5,2,2,-1\n\n\n")
    detections = read_detections(path, fps=10)
    assert (detections.frame.tolist(), detections.time.tolist()) == ([500, 1, 2], [49.9, 0, 0.1])
    assert detections.score.tolist() == [1, 1, 1]
    tracks = read_tracks(saved("frame,id,x,y\n9,1,1,1\n1,1,5,5\n2,-1,5,5\n3,1,,\n"))
    assert (tracks.frame.tolist(), tracks.row.tolist(), tracks.points) == ([1, 9], [1, 0], True)


def test_json_lines_take_nan_and_name_a_bad_line(saved):
    rows = '{"frame": 1, "x": 2, "y": 3}\r\n\r\n{"frame": 2, "x": NaN, "y": NaN}\r\n'
    assert read_detections(saved(rows.encode("utf-16"), "a.jsonl")).frame.tolist() == [1, 2]
    with pytest.raises(InputError, match="line 4"):
        read_detections(saved(rows + '{"frame": 3,}', "a.jsonl"))


def test_a_lone_column_that_is_called_a_score_is_the_score(saved):
    assert read_detections(saved("frame,x,y,Detector Confidence\n1,2,3,0.25\n")).score.tolist() == [0.25]


def test_tracks_need_ids(saved):
    with pytest.raises(InputError, match="track these detections first"):
        read_tracks(saved("1,-1,1,1,2,2,0.5\n"))
    named = read_tracks(saved("frame,track,x,y\n1,male,1,1\n1,female,2,2\n2,male,1,1\n"))
    assert (named.id.tolist(), named["input_id"].tolist()) == ([2, 1, 2], ["male", "female", "male"])


def test_the_eighth_column_is_a_class_unless_it_is_a_world_coordinate(saved):
    assert read_tracks(saved("1,1,1,1,2,2,1,7,0.5\n")).class_id.tolist() == [7]
    assert read_tracks(saved("1,1,1,1,2,2,1,7,3,0\n")).class_id.tolist() == [-1]
    assert read_tracks(saved("1,1,1,1,2,2,1,car\n2,1,1,1,2,2,1,Car\n")).class_names == ("car",)


def test_kitti_counts_frames_from_zero_and_keeps_its_columns(saved, tmp_path):
    tracks = read_tracks(saved(KITTI, "0000.txt"))
    assert (tracks.frame.tolist(), tracks.box.tolist()) == ([1, 4], BOXES[::2])
    assert [tracks.class_names[id] for id in tracks.class_id] == ["Van", "Car"]
    write_tracks(tracks, tmp_path / "out.txt", format="kitti")
    assert (tmp_path / "out.txt").read_text().splitlines() == [line + " 1" for line in KITTI.splitlines()[1:]]


def test_a_time_column_gives_the_rate_unless_fps_does(saved):
    path = saved("frame,time_ms,x,y\n1,1000,0,0\n2,1050,0,0\n6,1200,0,0\n")
    assert (read_detections(path).time.tolist(), read_detections(path).footage.fps) == ([1, 1.05, 1.2], 25)
    assert read_detections(path, fps=1).time.tolist() == [0, 1, 5]
    with pytest.raises(InputError, match="fps"):
        read_detections(path, fps=0)


def test_mot_output_is_what_trackeval_reads(saved, tmp_path):
    write_tracks(replace(read_tracks(saved(MOT)), class_id=np.array([5, 5, 5])), tmp_path / "out.txt")
    assert (tmp_path / "out.txt").read_text() == MOT.replace("\n", ",-1,-1,-1\n")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize("box", [BOXES, [[0.000012345678, 0.5], [0.000023, 0.25], [0.00001, 1]]])
def test_formats_with_room_keep_everything(tmp_path, suffix, box):
    extra = {"tag": np.array(["007", "=1+1", 'a,"b"'], object), "stamp": np.array([2**60 + 1, 0, -5])}
    tracks = Tracks.of(
        [1, 1, 10**9],
        box,
        id=[1, 2, 1],
        row=[4, -1, -1],
        source=list(Source),
        class_id=[1, 0, -1],
        class_names=("@bus", "traffic light"),
        extra=extra,
        footage=Footage(fps=25),
    )
    write_tracks(tracks, tmp_path / f"out{suffix}")
    back = read_tracks(tmp_path / f"out{suffix}")
    assert encode_tracks(tracks, suffix[1:]) == (tmp_path / f"out{suffix}").read_bytes()
    assert back.to_polars().equals(tracks.to_polars())
    assert (back.points, back.footage.fps) == (tracks.points, 25)


def test_an_unknown_rate_writes_no_made_up_times():
    assert Detections.of([1], [[1, 2]]).to_polars().columns == ["frame", "x", "y", "score"]


def test_a_wrong_output_name_writes_nothing(saved, tmp_path):
    with pytest.raises(InputError, match=r"\.csv"):
        write_tracks(read_tracks(saved(MOT)), tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


@given(st.lists(st.text("=+-@\t ab,;\"'\n|", min_size=1), min_size=1, max_size=5))
def test_text_written_to_csv_is_never_a_formula(tmp_path_factory, notes):
    path = tmp_path_factory.getbasetemp() / "formula.csv"
    write_tracks(Detections.of([1] * len(notes), [[-1, 2]] * len(notes), extra={"=note": np.array(notes)}), path)
    written = pl.read_csv(path, infer_schema_length=0)
    assert written.columns[-1] == "'=note"
    assert not any(cell.lstrip().startswith(tuple("=+-@")) or cell[0] == "\t" for cell in written[:, -1])
    assert read_detections(path).box.tolist() == [[-1, 2, -1, 2]] * len(notes)


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pl.DataFrame,
        pl.LazyFrame,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes().set_index("Frame"),
        lambda columns: pl.DataFrame(columns).to_dicts(),
    ],
)
def test_data_frames(make):
    columns = {"Frame": [2, 1], "x": [1.5, 3], "y": [2, 4], "label": ["ant", None], "source": ["cam1", "cam2"]}
    table = read_detections(make(columns))
    assert (table.frame.tolist(), table.centre.tolist(), table.points) == ([2, 1], [[1.5, 2], [3, 4]], True)
    assert (table.class_id.tolist(), table.class_names) == ([0, -1], ("ant",))
    assert table.to_pandas()["input_source"].tolist() == ["cam1", "cam2"]


def test_an_array_has_mots_columns_and_is_not_shared():
    array = np.array([line.split(",") for line in MOT.splitlines()], float)
    tracks = read_tracks(array)
    array[:] = 0
    assert (tracks.box.tolist(), tracks.score.tolist()) == (BOXES, [0.9, 0.5, 0.75])
    with pytest.raises(InputError, match="not a table"):
        read_detections(object())


def test_camera_motion(saved):
    frames, motion = read_camera_motion(saved("3,1,0,5,0,1,-2\n2,1,0,0,0,1,0\n"))
    assert (frames.tolist(), motion[1].tolist()) == ([2, 3], [[1, 0, 5], [0, 1, -2]])
    for text, message in [(MOT, "line 2"), ("1,0,0,0,0,0,0\n", "no motion is"), ("1,1,0,0,1\n", "5 columns")]:
        with pytest.raises(InputError, match=message):
            read_camera_motion(saved(text))


@pytest.mark.parametrize(
    "times",
    [
        pd.to_timedelta([0, 0.5, 1], unit="s"),
        pd.to_datetime(["2020-01-01 23:59:59.5", "2020-01-02 00:00:00.0", "2020-01-02 00:00:00.5"]),
        ["2020-01-01T10:00:00", "2020-01-01T10:00:00.5", "2020-01-01T10:00:01"],
        ["0:00:00", "00:00:00.500", "0:00:01"],
    ],
)
def test_times_may_be_durations_dates_or_clock_text(times):
    table = read_detections(pd.DataFrame({"frame": [1, 2, 3], "x": 1, "y": 2, "time": times}))
    assert (table.time.tolist(), table.footage.fps) == ([0, 0.5, 1], 2)


def test_a_clock_too_coarse_for_the_frames_is_only_carried_along(caplog):
    table = read_detections({"frame": [1, 2], "x": [1, 1], "y": [2, 2], "time": ["10:00:01", "10:00:01"]})
    assert table.footage.fps is None and "only carried along" in caplog.text


def test_rows_with_another_separator_are_not_taken_for_a_title(tmp_path):
    (tmp_path / "joined.txt").write_text(MOT.replace(",", ";") + MOT * 5)
    with pytest.raises(InputError, match="line 1: this row is not separated like the later ones"):
        read_detections(tmp_path / "joined.txt")


def test_a_title_of_numbers_above_a_header_is_a_title(tmp_path):
    (tmp_path / "titled.csv").write_text("ROI: 0 0 640 480\n" + CSV)
    assert read_tracks(tmp_path / "titled.csv").box.tolist() == BOXES
