"""Imports run one way, in the order that docs/architecture.md gives."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import trackline

ORDER = "types cpus core camera shared io detect blobs appearance metrics trackers tracklets offline privacy analysis"
ORDER += " batch pipeline train demo review cli"
ROOT = Path(trackline.__file__).parent


def imports():
    """The modules of trackline that each one imports as it runs, even inside a function."""
    found = {}
    for path in ROOT.rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        body = [node for node in tree.body if not isinstance(node, ast.If)]  # but not for type checking
        nodes = [node for part in body for node in ast.walk(part) if isinstance(node, ast.ImportFrom)]
        names = {node.module for node in nodes if node.module.startswith("trackline.")}
        found[".".join(["trackline", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")] = names
    del found["trackline"], found["trackline.__main__"]
    return found


def rank(module):
    part = module.split(".")[1]
    return ORDER.split().index(part if part in ORDER.split() else "shared")


def test_no_part_imports_a_later_one():
    assert not [(user, used) for user, names in imports().items() for used in names if rank(used) > rank(user)]


def test_no_modules_import_each_other():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()
