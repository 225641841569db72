"""The manual is true: its snippets run, its links lead somewhere, and the help and docstrings are complete."""

import ast
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
from typer.main import get_command

import trackline
from trackline.cli.main import _COMMANDS, _TRAINERS, _group
from trackline.demo.walks import walk
from trackline.errors import MissingExtraError
from trackline.pipeline.config import gather_options

ROOT = Path(__file__).parents[1]
MODELS = ROOT.parent / "shared/models"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = {
    **get_command(_group(_COMMANDS)).commands,
    **{f"train {name}": command for name, command in get_command(_group(_TRAINERS)).commands.items()},
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
HERE_DOCUMENT_OR_LINE = re.compile(r"[^\n]*<<'(\w+)'\n.*?\n\1\n|[^\n]+", re.DOTALL)


class Block(NamedTuple):
    language: str
    line: int
    code: str


def blocks(page, *languages):
    text = page.read_text(encoding="utf-8")
    found = [Block(fence[1], text.count("\n", 0, fence.start(2)), fence[2]) for fence in FENCE.finditer(text)]
    return [block for block in found if block.language in languages]


def pages_with(*languages):
    pages = [page for page in PAGES if not languages or blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def shell_commands(block):
    return [found[0].removeprefix("$ ") for found in HERE_DOCUMENT_OR_LINE.finditer(block.code.replace("\\\n", ""))]


def trackline_arguments(command):
    """None unless the command is a plain call of trackline, which needs no shell."""
    plain = command.startswith("trackline ") and not re.search(r"[|<>;&*$]", command.partition(" #")[0])
    return shlex.split(command, comments=True)[1:] if plain else None


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    """The files that the snippets name."""
    cv2 = pytest.importorskip("cv2", reason="the snippets need the video extra")
    from trackline.demo.insects import simulate
    from trackline.io.video import Video

    folder = tmp_path_factory.mktemp("manual")
    truth = simulate(folder / "video.mp4", count=8, frames=60)
    cv2.imwrite(folder / "photo.jpg", next(Video(folder / "video.mp4").frames()).bgr())
    trackline.write_tracks(truth, folder / "truth.txt")
    trackline.write_tracks(replace(truth, box=truth.box + 0.5), folder / "tracks.csv")
    (folder / "videos").mkdir()
    for seed, name in enumerate(("first", "second")):
        walks, sequence = walk(seed=seed, count=8, frames=60, size=(640, 360)), folder / "dataset" / name
        trackline.write_tracks(walks.truth(), sequence / "gt/gt.txt")
        trackline.write_tracks(walks.noisy_detections(seed), sequence / "det/det.txt")
        simulate(folder / f"videos/{name}.mp4", seed=seed, count=3, frames=30, size=(320, 180))
    shutil.copy(folder / "dataset/first/det/det.txt", folder / "detections.txt")
    return folder


def run_shell(block, cli):
    """Returns the message about a missing extra or model, if one stopped the block."""
    for command in shell_commands(block):
        if (arguments := trackline_arguments(command)) is None:
            subprocess.run(["sh", "-ec", command], check=True)
            continue
        outcome = cli(*arguments)
        if outcome.status and (lack := re.search(r"this needs \w+, which is not.*|no model for [^:]+", outcome.err)):
            return lack[0]
        assert outcome.status == 0, f"{command}\n{outcome.err}"
        assert "-o" not in arguments or Path(arguments[arguments.index("-o") + 1]).exists(), command
    return None


def run_python(block, page, namespace):
    """Returns the message about a missing extra, if one stopped the block."""
    try:
        exec(compile("\n" * block.line + block.code, page, "exec"), namespace)
    except MissingExtraError as lack:
        return str(lack)
    return None


def refuse_download(model):
    raise OSError("tests download nothing")


@pages_with("python", "sh")
def test_snippets_run(page, readers_files, tmp_path, monkeypatch, cli):
    shutil.copytree(readers_files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("TRACKLINE_MODELS", str(MODELS) if MODELS.is_dir() else "")
    monkeypatch.setattr("trackline.detect.neural.models._download", refuse_download)
    namespace = {"__name__": "__main__"}
    lacks = [
        run_shell(block, cli) if block.language == "sh" else run_python(block, page, namespace)
        for block in blocks(page, "python", "sh")
    ]
    if any(lacks):
        assert not os.environ.get("CI"), lacks
        pytest.skip(f"some snippets need an extra or the models in ../shared: {next(filter(None, lacks))}")


@pages_with("console")
def test_commands_too_long_to_run_have_real_options(page, cli):
    for block in blocks(page, "console"):
        for arguments in filter(None, map(trackline_arguments, shell_commands(block))):
            outcome = cli(*arguments, "--help")
            assert outcome.status == 0, outcome.err


@pages_with("toml")
def test_settings_files_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "settings.toml").write_text(block.code)
        options = gather_options(tmp_path / "settings.toml", {})
        assert len(options.zones) == len(tomllib.loads(block.code).get("zones", {}))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


@pages_with()
def test_links_resolve(page):
    broken = [
        (path, anchor) for path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_every_page_is_linked_from_another():
    assert not set(PAGES[1:]) - {path for page in PAGES for path, _ in links(page) if path != page}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_has_help(name):
    assert COMMANDS[name].help
    assert not [parameter.name for parameter in COMMANDS[name].params if not parameter.help]


def test_every_exported_name_has_a_docstring():
    bare = []
    for name in dir(trackline):
        (definition,) = ast.parse(inspect.getsource(inspect.unwrap(getattr(trackline, name)))).body
        methods = [node for node in definition.body if isinstance(node, ast.FunctionDef)]
        public = [definition, *(methods if isinstance(definition, ast.ClassDef) else [])]
        bare += [(name, node.name) for node in public if not node.name.startswith("_") and not ast.get_docstring(node)]
    assert not bare
