import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from trackline.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"
os.environ.setdefault("BENCHMARK_DATA", str(SHARED / "data"))

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and models beside the checkout."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("CI"):
            pytest.fail("../shared is missing")
        pytest.skip("needs the real data in ../shared")
    return SHARED


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
