"""Evaluation cases from a JSON, JSON Lines or CSV file."""

import csv
import io
import os
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from ..errors import ConfigError
from ..evaluation import Case, misspelt_forbidden
from .reading import parse_json, read_text

MODEL_LABELLED = "model-labelled"
"""The `source` of a case that a model wrote."""

_DELIMITERS = ",;\t|"
_COLUMNS = ("query", "relevant", "forbidden")
_Rows = Iterator[tuple[str, dict[str, Any]]]


def read_cases(path: str | os.PathLike[str]) -> list[Case]:
    text = read_text(path)
    is_json = text.lstrip().startswith(("{", "[", "//", "/*"))
    rows = _json_rows(text, path) if is_json else _csv_rows(text, path)
    cases = [_case(fields, f"{path}, {place}") for place, fields in rows]
    if not cases:
        raise ConfigError(f"{path} holds no cases.")
    return cases


def _json_rows(text: str, path: object) -> _Rows:
    values = parse_json(text, path)
    entries = [each for value in values for each in (value if isinstance(value, list) else [value])]
    for number, entry in enumerate(entries, 1):
        fields = {_label(k): v for k, v in entry.items()} if isinstance(entry, dict) else {}
        yield f"case {number}", fields


class CsvTable(NamedTuple):
    delimiter: str
    top: list[list[str]]
    """Any title rows, and then the header row."""
    rows: list[tuple[int, list[str]]]
    """The rows under the header that are not blank, each after the number of its last line."""

    @property
    def labels(self) -> list[str]:
        return [_label(cell) for cell in self.top[-1]]


def csv_table(text: str, path: object) -> CsvTable:
    """Read with the delimiter that yields a header row."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        top = []
        try:
            for row in reader:
                top.append(row)
                if _is_header([_label(cell) for cell in row]):
                    rows = [(reader.line_num, each) for each in reader if "".join(each).strip()]
                    return CsvTable(delimiter, top, rows)
        except csv.Error as error:
            raise ConfigError(f"{path}, line {reader.line_num}: not valid CSV ({error}).") from None
    raise ConfigError(f"{path} needs a header row with the columns query and relevant.")


def _csv_rows(text: str, path: object) -> _Rows:
    table = csv_table(text, path)
    header = table.labels
    if twice := [column for column in _COLUMNS if header.count(column) > 1]:
        raise ConfigError(f"{path} has two {twice[0]} columns. Keep one.")
    for line, given in table.rows:
        row = [cell.strip() for cell in given]
        if any(row[len(header) :]):
            raise ConfigError(
                f"{path}, line {line}: more cells than the header has. Put quotes around a "
                f"cell that holds {table.delimiter!r}."
            )
        if [_label(cell) for cell in row] != header:
            yield f"line {line}", dict(zip_longest(header, row[: len(header)]))


def _is_header(row: list[str]) -> bool:
    return "query" in row and ("relevant" in row or "forbidden" in row)


def _label(text: str) -> str:
    return text.strip().casefold()


def _case(fields: dict[str, Any], place: str) -> Case:
    query = fields.get("query")
    if not isinstance(query, str) or not query.strip():
        raise ConfigError(f'{place}: "query" must be the text of a request.')
    if key := misspelt_forbidden(fields):
        raise ConfigError(f'{place}: rename {key!r} to "forbidden".')
    forbidden = [] if fields.get("forbidden") is None else _names(fields["forbidden"])
    if forbidden is None:
        raise ConfigError(f'{place}: "forbidden" must name the tools that must not be loaded.')
    relevant = (
        [] if forbidden and fields.get("relevant") is None else _names(fields.get("relevant"))
    )
    if relevant is None:
        raise ConfigError(
            f'{place}: "relevant" must name the tools that serve the request. Where nothing '
            "should match, give [] or an empty cell."
        )
    return Case(query.strip(), relevant, forbidden)


def _names(value: object) -> list[str] | None:
    """Return the tools that a cell or a JSON value names, or None if it holds something else."""
    if isinstance(value, str):
        # One cell may list several tools, even as a pasted Python or JSON list.
        value = [name.strip().strip("[]'\" ") for name in re.split(r"[,;|\n]", value)]
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        return None
    return [name.strip() for name in value if name.strip()]
