"""The CASES file that a model fills, in JSON Lines, JSON or CSV."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from ..files.cases import MODEL_LABELLED, csv_table, read_cases
from ..files.reading import parse_json
from ..index.documents import Document
from .written_file import WrittenFile

_COLUMNS = ["query", "relevant", "source"]


class CasesFile(WrittenFile):
    """A case is the model's only while it has just the fields that we gave it."""

    path: Path

    def queries_kept(self, outdated: list[Document]) -> set[str]:
        """Return the queries of all cases, whoever wrote them, but for ours of these tools."""
        return self._queries.difference(*(self._texts_of(each) or () for each in outdated))

    def absent_tools(self, documents: list[Document]) -> list[str]:
        """Return the tools that we wrote cases for, and that are not among these."""
        return sorted(self._by_tool.keys() - {each.origin.path for each in documents})

    def _parse(self, text: str) -> None:
        start, suffix = text.lstrip()[:1], self.path.suffix.lower()
        self.is_json = start in "{[/" if text else suffix != ".csv"
        self._is_list = start == "[" if text else suffix == ".json"
        self._rows: list[Any] = self._json_rows(text) if self.is_json else self._csv_rows(text)
        self._queries = {case.query for case in read_cases(self.path)} if self._rows else set()
        self._by_tool: dict[str, list[str]] = {}
        for key, query in filter(None, map(self._as_written, self._rows)):
            self._by_tool.setdefault(key, []).append(query)

    def _json_rows(self, text: str) -> list[Any]:
        values = parse_json(text, self.path)
        return [row for value in values for row in (value if isinstance(value, list) else [value])]

    def _csv_rows(self, text: str) -> list[list[str]]:
        """Return the rows under the header, and keep the header and any title above it."""
        table = csv_table(text or ",".join(_COLUMNS), self.path)
        table.top[-1].extend(column for column in _COLUMNS if column not in table.labels)
        self._delimiter, self._top, self._header = table.delimiter, table.top, table.labels
        return [row for _, row in table.rows]

    def _as_written(self, row: Any) -> tuple[str, str] | None:
        """Return the tool and the query of a row that has the form in which we write one."""
        fields = row if self.is_json else dict(zip(self._header, row, strict=False))
        if {key for key, value in fields.items() if value} != {*_COLUMNS}:
            return None
        tools = [fields["relevant"]] if isinstance(fields["relevant"], str) else fields["relevant"]
        return (
            (tools[0], fields["query"])
            if len(tools) == 1 and fields["source"] == MODEL_LABELLED
            else None
        )

    def _texts_of(self, document: Document) -> list[str] | None:
        key = document.origin.path
        return self._by_tool.get(key, [] if key in self._ledger else None)

    def _put(self, key: str, texts: list[str]) -> None:
        self._rows = [row for row in self._rows if (self._as_written(row) or [None])[0] != key]
        for query in texts:
            row = {
                "query": query,
                "relevant": [key] if self.is_json else key,
                "source": MODEL_LABELLED,
            }
            self._rows.append(row if self.is_json else [row.get(each, "") for each in self._header])

    def _dumped(self) -> str:
        if not self.is_json:
            out = io.StringIO()
            writer = csv.writer(out, delimiter=self._delimiter, lineterminator="\n")
            writer.writerows(self._top + self._rows)
            # Excel reads a file as UTF-8 only if it starts with a byte order mark.
            return ("" if out.getvalue().isascii() else "\ufeff") + out.getvalue()
        lines = [json.dumps(row, ensure_ascii=False) for row in self._rows]
        return "[\n" + ",\n".join(lines) + "\n]\n" if self._is_list else "\n".join(lines) + "\n"
