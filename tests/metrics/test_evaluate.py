import json
import tracemalloc

import numpy as np
import pytest

from trackline import InputError, Tracks, evaluate, read_detections, read_tracks, rle, write_tracks
from trackline.metrics import counts, pairs
from trackline.metrics.truth import Truth


def rows(frames, id=1, x=10, tail="1,-1,-1,-1"):
    return "".join(f"{frame},{id},{x},10,20,40,{tail}\n" for frame in frames)


@pytest.fixture
def files(tmp_path):
    def save(**texts):
        for name, text in texts.items():
            path = tmp_path / f"{name.replace('__', '/')}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return [tmp_path / f"{name.replace('__', '/')}.txt" for name in texts]

    return save


def test_truth_against_itself_is_perfect_and_motp_says_what_it_means(files, cli):
    (truth,) = files(truth=rows(range(1, 9)) + rows(range(3, 12), id=2, x=15))
    scores = evaluate(truth, truth)
    assert [scores[name] for name in ("HOTA", "MOTA", "IDF1", "MOTP")] == [100] * 4
    assert "MOTP is mean overlap" in cli("eval", truth, truth).out


def test_two_bare_files_with_unspecified_columns(files, cli):
    outcome = cli("eval", *files(a=rows([1, 2], tail="-1,-1,-1,-1"), b=rows([1], tail="-1,-1,-1,-1")), "--json")
    figures = json.loads(outcome.out)
    assert [figures[name] for name in ("HOTA", "DetA", "AssA", "MOTA", "IDSW")] == [50, 50, 50, 50, 0]
    assert figures["IDF1"] == pytest.approx(200 / 3)


def test_a_distractor_is_no_false_positive_and_custom_classes_are_scored(files):
    person, found = rows([1], tail="1,1,1"), rows([1]) + rows([1], id=2, x=100)
    paths = files(truth=person + rows([1], id=2, x=100, tail="0,7,1"), found=found)
    assert (evaluate(*paths).fp, evaluate(*paths).rules, evaluate(*paths, rules="mot15").fp) == (0, "mot17", 1)
    paths = files(truth=person + rows([1], id=2, x=100, tail="1,2,1"), found=found)
    assert (evaluate(*paths).tp, evaluate(*paths, only_class=2).tp) == (2, 1)


def test_mot20_also_excuses_vehicles(files):
    truth = rows([1], tail="1,1,1") + rows([1], id=2, x=100, tail="0,6,1")
    a, b, found = files(**{"MOT17-01": truth, "MOT20-01": truth}, found=rows([1], x=100))
    assert (evaluate(a, found).fp, evaluate(b, found).fp, evaluate(a, found, rules="MOT20").fp) == (1, 0, 0)


def test_no_predictions_are_misses_and_no_truth_is_an_error(files, cli, tmp_path):
    truth, empty = files(truth=rows(range(1, 11)), empty="")
    assert (evaluate(truth, empty).fn, evaluate(truth, empty).hota) == (10, 0)
    (tmp_path / "nothing").mkdir()
    for missing in (empty, tmp_path / "nothing"):
        outcome = cli("eval", missing, truth)
        assert (outcome.status, outcome.out) == (2, "")
        assert "no ground truth" in outcome.err


def test_a_repeated_id_is_named(files):
    with pytest.raises(InputError, match=r"found\.txt, line 2: id 2 appears twice in frame 1"):
        evaluate(*files(truth=rows([1]), found=rows([1, 1], id=2)))
    twice = Tracks.of([1, 1], [[0, 0, 1, 1]] * 2, id=[2, 2])
    with pytest.raises(InputError, match="the result: id 2 appears twice in frame 1"):
        evaluate(twice.take(slice(1)), twice)


def test_a_result_from_frame_0_is_shifted_and_an_overlong_one_reported(files, cli, tmp_path):
    truth, zero, long = files(s__gt__gt=rows([1, 2]), zero=rows([0, 1]), long=rows([1, 2, 3]))
    assert "counts frames from 0" in cli("eval", truth, zero).err and evaluate(truth, zero).hota == 100
    assert "goes on to frame 3" in cli("eval", truth, long).err
    (tmp_path / "s/seqinfo.ini").write_text("[Sequence]\nseqLength=2\n")
    outcome = cli("eval", truth, long)
    assert (outcome.status, "has 2 frames" in outcome.err) == (2, True)


def test_seven_columns_and_blank_lines_load_and_a_gap_is_elapsed_time(files):
    (path,) = files(det=rows([1, 2, 3, 500], id=-1, tail="0.9") + "\n\n")
    assert read_detections(path, fps=1).time.tolist() == [0, 1, 2, 499]


def test_a_switch_after_a_miss_is_counted_and_listed(files, cli):
    paths = files(truth=rows([1, 2, 3, 4]), found=rows([1, 2]) + rows([4], id=2))
    scores = evaluate(*paths)
    assert (scores.idsw, scores.fn, scores.mota, scores.switches) == (1, 1, 50, [("truth", 4, 1, 1, 2)])
    assert "frame 4: object 1 goes from id 1 to 2" in cli("eval", *paths).out
    assert json.loads(cli("eval", *paths, "--json").out)["switches"][0]["frame"] == 4


def test_sequences_pool_counts_and_large_numbers_cost_nothing(files, tmp_path):
    long = rows([*range(1, 1000), 10**9], id=10**9)
    files(t__short=rows(range(1, 11)), t__long=long, r__short="", r__long=long)
    scores = evaluate(tmp_path / "t", tmp_path / "r")
    assert (scores.mota, scores.sequences["short"].mota) == (pytest.approx(100 * 1000 / 1010), 0)
    tracemalloc.start()
    evaluate(tmp_path / "t", tmp_path / "r", jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_bad_files_are_named_at_the_end_and_nothing_is_combined(files, cli, tmp_path, options):
    files(t__good=rows([1]), t__bad=rows([1]), t__lost=rows([1]), r__good=rows([1]), r__bad="1,1,x,1,1,1\n")
    outcome = cli("eval", tmp_path / "t", tmp_path / "r", *options)
    assert (outcome.status, "good" in outcome.out, "combined" in outcome.out) == (2, True, False)
    assert "bad.txt, line 1" in outcome.err and "no lost.txt" in outcome.err
    assert not options or json.loads(outcome.out).keys() == {"sequences", "failed"}


def test_points_match_within_a_distance():
    truth = Tracks.of([1, 2, 3], [[0, 0]] * 3, id=[1] * 3)
    found = Tracks.of([1, 2, 3], [[0, 0], [3, 4], [4, 4]], id=[7] * 3)
    scores = evaluate(truth, found, distance=5)
    assert (scores.tp, scores.fp, scores.motp, scores.similarity) == (2, 1, 75, "nearness")
    assert evaluate(Tracks.of([1, 2, 3], [[-5, -1, 5, 1]] * 3, id=[1] * 3), found) == scores
    with pytest.raises(InputError, match="--distance"):
        evaluate(truth, found)


def test_kitti_needs_to_know_a_results_class(files):
    truth, found = files(truth="0 0 Car 0 0 0 10 10 30 50 1 1 1 1 1 1 1\n", found=rows([1]))
    with pytest.raises(InputError, match="--class"):
        evaluate(truth, found)
    assert evaluate(truth, found, only_class="Car").hota == 100


def test_masks_are_scored_by_their_pixels_and_written_without_overlaps(tmp_path):
    def table(masks, **columns):
        extra = {"mask": rle.encode(masks), "mask_size": np.array([[4, 4]] * len(masks))}
        return Tracks.of([1] * len(masks), [[0, 0, 4, 4]] * len(masks), id=range(len(masks)), extra=extra, **columns)

    lower, full = np.tri(4), np.ones((4, 4))
    assert (evaluate(table([lower]), table([full])).motp, evaluate(table([lower]), table([lower.T])).tp) == (62.5, 0)
    found = table([full, lower, np.eye(4)], score=[0.5, 0.9, 0.1], class_id=[0, 1, 1], class_names=("person", "car"))
    write_tracks(found, tmp_path / "found.txt", format="mots")
    back = read_tracks(tmp_path / "found.txt")
    assert (back.class_id.tolist(), back.masks.tolist()) == ([1, 2], rle.encode([lower, 1 - lower]).tolist())
    assert (evaluate(back, found).classes["car"].tp, evaluate(back, found, only_class=2)["GT_Dets"]) == (1, 1)
    with pytest.raises(InputError, match=r"the result has no masks.*--rules mot15"):
        evaluate(back, Tracks.of([1], [[0, 0, 4, 4]], id=[1]))


def test_batches_and_row_order_change_nothing(shared, monkeypatch):
    truth = Truth(shared / "data/boxes/mot17-val/MOT17-09/gt/gt.txt")
    tracks = read_tracks(shared / "data/scored/boosttrack_mot17-val/data/MOT17-09.txt")
    whole = truth.score(tracks)
    monkeypatch.setattr(pairs, "_BATCH", 20)
    monkeypatch.setattr(counts, "_KEPT_PAIRS", 100)
    batched = truth.score(tracks.take(np.random.default_rng(0).permutation(len(tracks))))
    assert (dict(batched), batched.switches) == (pytest.approx(dict(whole)), whole.switches)
    quick = truth.score(tracks, hota_only=True)
    assert (quick.hota, "MOTA" in quick) == (pytest.approx(whole.hota), False)


@pytest.mark.parametrize("size", [3000, 300_000])
def test_a_pile_past_the_limit_is_refused(size):
    pile = Tracks.of(np.ones(size), np.tile([0, 0, 1, 1], (size, 1)), id=np.arange(size))
    with pytest.raises(InputError, match="frame 1 has over 8,388,608 overlapping pairs"):
        evaluate(pile, pile)


@pytest.mark.parametrize(("name", "score"), [("gt.txt", 1), ("labels.txt", 0.9)])
def test_swapped_arguments_are_pointed_out(tmp_path, caplog, name, score):
    (truth := tmp_path / name).write_text("1,1,10,10,20,20,1\n")
    (result := tmp_path / "result.txt").write_text(f"1,1,10,10,20,20,{score}\n")
    evaluate(truth, result)
    assert not caplog.text
    evaluate(result, truth)
    assert "give the truth first" in caplog.text
