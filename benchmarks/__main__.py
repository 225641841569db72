"""Run every section, or the named ones. A section is a module here with a `run` function that prints Markdown."""

import sys
from importlib import import_module
from pathlib import Path

sections = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef run(" in path.read_text())
if unknown := set(sys.argv[1:]) - set(sections):
    sys.exit(f"unknown section {', '.join(sorted(unknown))}: choose from {', '.join(sections)}")
for section in sys.argv[1:] or sections:
    print(f"\n## {section}\n", flush=True)
    import_module(f"benchmarks.{section}").run()
