"""Print the benchmarks' tables as Markdown. A section is a module here with a `run` function."""

import argparse
import os
from importlib import import_module
from pathlib import Path

sections = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef run(" in path.read_text())
parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="SECTION[:PART,...]", help=f"by default all: {', '.join(sections)}")
parser.add_argument("--data", type=Path, metavar="FOLDER", help="by default $BENCHMARK_DATA, else data/")
options = parser.parse_intermixed_args()
if unknown := {name.partition(":")[0] for name in options.names} - set(sections):
    parser.error(f"unknown section {', '.join(sorted(unknown))}: choose from {', '.join(sections)}")
if options.data:
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    os.environ["BENCHMARK_DATA"] = str(options.data.resolve())

for name in options.names or sections:
    section, _, parts = name.partition(":")
    module = import_module(f"benchmarks.{section}")
    known = getattr(module, "PARTS", ())
    if set(chosen := parts.split(",") if parts else []) - set(known):
        parser.error(f"the parts of {section} are: {', '.join(known) or 'none'}")
    print(f"\n## {name}\n", flush=True)
    try:
        module.run(*chosen)
    except Exception as error:
        if not (data := import_module("benchmarks.harness").DATA).is_dir():
            error.add_note(f"There is no {data}. Give --data FOLDER, laid out as docs/benchmarks/data.md says.")
        raise
