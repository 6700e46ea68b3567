"""Prints the tables of docs/benchmarks.md as Markdown."""

import argparse
import logging
import subprocess
import sys
from importlib import import_module
from pathlib import Path

PARTS = [
    "quality",
    "tasks",
    "hints",
    "learning",
    "languages",
    "models",
    "speed",
    "start",
    "step",
    "scale",
    "tokens",
    "cost",
    "programs",
    "servers",
    "users",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "data", type=Path, help="a folder of sets: NAME/tools.jsonl, NAME/queries.jsonl"
)
parser.add_argument("--only", choices=PARTS, help="run one part")
parser.add_argument("--plot", type=Path, help="save the quality plot to this file")
options = parser.parse_args()

if options.only:
    from .common import read_sets

    logging.getLogger("langchain_toolsearch.tools.resolver").setLevel(logging.ERROR)
    sets = read_sets(options.data)
    # `azure` stands beside the four sets, and in no mean or mixture.
    if options.only not in ("quality", "tasks", "hints", "learning", "languages", "cost"):
        sets = [each for each in sets if each.name != "azure"]
    import_module(f"benchmarks.{options.only}").run(sets, options.plot)
else:
    # A process each, so that no part's memory or threads show in another's figures.
    command = [sys.executable, "-m", "benchmarks", *sys.argv[1:], "--only"]
    sys.exit(max([subprocess.call([*command, part]) for part in PARTS]))
