"""Evaluation cases from a JSON, JSON Lines or CSV file."""

import csv
import io
import os
import re
from collections.abc import Iterator
from typing import Any

from ..errors import ConfigError
from ..evaluation import Case
from .reading import parse_json, read_text

_DELIMITERS = ",;\t|"
_COLUMNS = ("query", "relevant")


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    text = read_text(path)
    is_json = text.lstrip().startswith(("{", "[", "//", "/*"))
    rows = _json_rows(text, path) if is_json else _csv_rows(text, path)
    cases = [_case(query, relevant, f"{path}, {place}") for place, query, relevant in rows]
    if not cases:
        raise ConfigError(f"{path} holds no cases.")
    return cases


def _json_rows(text: str, path: object) -> Iterator[tuple[str, Any, Any]]:
    values = parse_json(text, path)
    entries = [each for value in values for each in (value if isinstance(value, list) else [value])]
    for number, entry in enumerate(entries, 1):
        fields = {_label(k): v for k, v in entry.items()} if isinstance(entry, dict) else {}
        yield f"case {number}", fields.get("query"), fields.get("relevant")


def _csv_rows(text: str, path: object) -> Iterator[tuple[str, Any, Any]]:
    """Read with the delimiter that yields a header row, and skip any title rows above it."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            labelled = ([_label(cell) for cell in row] for row in rows)
            header = next((row for row in labelled if set(_COLUMNS) <= set(row)), None)
            if header is None:
                continue
            if any(header.count(column) > 1 for column in _COLUMNS):
                raise ConfigError(f"{path} has two query or relevant columns. Keep one of each.")
            for row in rows:
                place = f"line {reader.line_num}"
                if any(row[len(header) :]):
                    raise ConfigError(
                        f"{path}, {place}: more cells than the header has. Put quotes around a "
                        f"cell that holds {delimiter!r}."
                    )
                if any(row) and [_label(cell) for cell in row] != header:
                    cells = dict(zip(header, row, strict=False))
                    yield place, cells.get("query"), cells.get("relevant")
        except csv.Error as error:
            raise ConfigError(f"{path}, line {reader.line_num}: not valid CSV ({error}).") from None
        return
    raise ConfigError(f"{path} needs a header row with the columns query and relevant.")


def _label(text: str) -> str:
    return text.strip().casefold()


def _case(query: object, relevant: object, place: str) -> Case:
    if isinstance(relevant, str):
        # One cell may list several tools, even as a pasted Python or JSON list.
        relevant = [name.strip().strip("[]'\" ") for name in re.split(r"[,;|\n]", relevant)]
    if not isinstance(query, str) or not query.strip():
        raise ConfigError(f'{place}: "query" must be the text of a request.')
    if not isinstance(relevant, list) or not all(isinstance(name, str) for name in relevant):
        raise ConfigError(
            f'{place}: "relevant" must name the tools that serve the request. Where nothing '
            "should match, give [] or an empty cell."
        )
    return Case(query.strip(), [name.strip() for name in relevant if name.strip()])
