"""Job functions for the batch tests. Workers import them by name."""

import os
import signal
import sys
import time
from pathlib import Path

from trackline.batch.job import Job
from trackline.batch.runner import run_batch
from trackline.errors import InputError


def shout(source, out, mark="!"):
    """Upper-case a text. Some texts make trouble after half the output is written."""
    text, tried = source.read_text(), source.with_suffix(".tried")
    out.write_text("half")
    if text == "bad":
        raise InputError(f"{out} cannot be made of it")
    if text == "bug":
        raise KeyError("oops")
    if text == "deadly" or (text in ("crash once", "hang once") and not tried.exists()):
        tried.write_text(str(os.getpid()))
        time.sleep(60 * (text == "hang once"))
        os.kill(os.getpid(), signal.SIGKILL)
    out.write_text(os.environ.get("TRACKLINE_MODELS", "") if text == "models" else text.upper() + mark)


def shout_all(folder, mark="!", **options):
    from tests.pipeline import jobs  # as a script, this module has another name

    sources = sorted(Path(folder).glob("*.txt"))
    out = Path(folder, "out")
    batch = [Job(jobs.shout, path, {"out": out / path.name}, {"mark": mark}, out) for path in sources]
    run_batch("shout", batch, **options)


if __name__ == "__main__":
    shout_all(sys.argv[1], workers=2, ray=next(iter(sys.argv[2:]), None))
