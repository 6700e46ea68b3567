"""Printing. All text passes through here, so that none of it can style or drive the terminal."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from enum import IntEnum

from ..text import printable


class Exit(IntEnum):
    OK = 0
    NOTHING_FOUND = 1
    BAD_INPUT = 2
    SERVER_FAILED = 3
    SERVICE_FAILED = 4
    INTERRUPTED = 130


def say(text: str = "", *, label: str = "", style: str = "bold", keep_spaces: bool = False) -> None:
    """Print text under a label. Its lines are indented, so that none can imitate a label."""
    from rich.console import Console
    from rich.text import Text

    indent = " " * 9 if label else ""
    lines = f"\n{indent}".join(map(_with_spaces if keep_spaces else printable, text.splitlines()))
    Console(soft_wrap=True).print(
        Text.assemble((label.ljust(len(indent)), style), _encodable(lines))
    )


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headers = (Column(name, overflow="fold") for name in columns)
    grid = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(_encodable(printable(str(cell)))) for cell in row))
    # In a pipe there is no width to fit, and folded names could not be searched for.
    Console(width=None if sys.stdout.isatty() else 240).print(grid)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _with_spaces(line: str) -> str:
    return re.sub(r"\S+|[^ ]", lambda part: printable(part[0]) or " ", line.expandtabs(4))


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, errors="replace").decode(encoding)


class NoteHandler(logging.Handler):
    """Prints warnings about skipped tools and unused hints. Commands report the rest themselves."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith(
            ("langchain_toolsearch.mcp.listing", "langchain_toolsearch.index")
        ):
            note(f"warning: {record.getMessage()}")
