"""The hints that come with some of the sets, in NAME/hints.json."""

import argparse
import logging
from pathlib import Path

from langchain_toolsearch.files.hints import read_hints

from .common import DataSet, read_sets


def sets_and_hints(prog: str) -> tuple[list[DataSet], dict[str, dict[str, list[str]]]]:
    """Read the folder that the command line names. The hints are by set, and then by tool id."""
    parser = argparse.ArgumentParser(prog=f"python -m {prog}")
    parser.add_argument("data", type=Path, help="a folder of sets, some with a hints.json")
    folder = parser.parse_args().data
    logging.getLogger("langchain_toolsearch.tools.resolver").setLevel(logging.ERROR)
    hints = {file.parent.name: read_hints(file) for file in sorted(folder.glob("*/hints.json"))}
    if not hints:
        raise SystemExit(f"{folder} has no set with a hints.json.")
    return read_sets(folder), hints
