import pytest

from trackline import InputError, evaluate, track
from trackline.train.tune import tune

pytest.importorskip("optuna")


def add_sequence(folder, score, clutter=None):
    """A walker whom the detector gives this score, and perhaps a lasting false alarm."""
    truth = [f"{n},1,{10 + 2 * n},10,40,80,1,1,1\n" for n in range(1, 41)]
    found = [f"{n},-1,{10 + 2 * n},10,40,80,{score}\n" for n in range(1, 41)]
    found += [f"{n},-1,500,10,40,80,{clutter}\n" for n in range(1, 41) if clutter]
    for name, lines in (("gt/gt.txt", truth), ("det/own.txt", found)):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("".join(lines))


def test_the_saved_settings_give_the_reported_gain(tmp_path, cli):
    for name in "ab":
        add_sequence(tmp_path / "data" / name, 0.55)
    settings = tmp_path / "settings.toml"
    options = [
        "--tracker",
        "bytetrack",
        "--detector",
        "own",
        "--set",
        "retention=2",
        "--set",
        "motion=own",
        "--trials",
        12,
    ]
    outcome = cli("tune", tmp_path / "data", *options, "-o", settings)
    assert "retention = 2" in settings.read_text() and "retention" not in outcome.out
    sequence = tmp_path / "data/b"
    hota = evaluate(sequence, track(sequence / "det/own.txt", config=settings)).hota
    assert hota > 90
    assert f"held out: HOTA 0.00 -> {hota:.2f} (+{hota:.2f}) on b" in outcome.out


def test_the_search_never_sees_held_out_data_and_a_loss_there_keeps_the_start(tmp_path, caplog):
    add_sequence(tmp_path / "fit/a", 0.55)
    add_sequence(tmp_path / "like/b", 0.55)
    add_sequence(tmp_path / "unlike/b", 0.9, clutter=0.6)
    like, unlike = (
        tune(tmp_path / "fit", "bytetrack", trials=12, motion="own", validate=tmp_path / n) for n in ("like", "unlike")
    )
    assert like.settings == unlike.settings
    assert like.options.settings["start_score"] == like.settings["start_score"] < 0.55
    assert (unlike.held_out.after < unlike.held_out.before, unlike.options.settings) == (True, {"motion": "own"})
    assert "starting ones are kept" in caplog.text


def test_a_lone_sequence_is_split_in_time_and_scores_need_not_be_probabilities(tmp_path):
    add_sequence(tmp_path / "a", 60, clutter=20)
    result = tune(tmp_path / "a", "bytetrack", trials=8, motion="own")
    assert (result.fitted.sequences, result.held_out.sequences) == (["frames 1-20 of a"], ["frames 21-40 of a"])
    assert 20 < result.settings["start_score"] <= 60
    assert result.held_out.after > result.held_out.before + 15


def test_bad_input(tmp_path):
    with pytest.raises(InputError, match="nothing to tune on"):
        tune(tmp_path)
    add_sequence(tmp_path / "a", 0.9)
    with pytest.raises(InputError, match="held_out"):
        tune(tmp_path, held_out=1)
    (tmp_path / "a/gt/gt.txt").unlink()
    with pytest.raises(InputError, match="no gt/gt"):
        tune(tmp_path)


def test_settings_that_adapt_to_the_scene_may_stay_so(tmp_path):
    add_sequence(tmp_path / "a", 0.9)
    result = tune(tmp_path / "a", trials=1)
    assert not {"retention", "confirm_frames"} & result.settings.keys()
    assert result.fitted.after == result.fitted.before
