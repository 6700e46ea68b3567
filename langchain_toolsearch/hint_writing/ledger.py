"""The ledger beside a hints or cases file, which tells the model's texts from a person's."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..digests import digest
from ..errors import StoredDataError
from ..index.documents import Document
from ..shared_files import when_free
from ..tools.origins import unmarked

FORMAT = 1


class LedgerEntry(NamedTuple):
    """What the model last wrote for one tool. It holds only digests."""

    definition: str = ""
    written: Sequence[str] = ()
    deleted: Sequence[str] = ()
    """Earlier texts that a person had changed or deleted, which are never written again."""


def ledger_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.ledger")


def definition_digest(document: Document) -> str:
    """Digest what a tool says of itself. A clash of names or a change of layout does not count."""
    texts = [document.title, unmarked(document.tool)]
    for each in sorted(document.parameters, key=lambda each: (each.name, each.description)):
        texts += [each.name, each.description, *sorted(each.choices)]
    return digest(json.dumps([" ".join(text.split()) for text in texts]), 16)


def merged(
    document: Document, entry: LedgerEntry, present: Sequence[str], fresh: Sequence[str]
) -> tuple[list[str], LedgerEntry]:
    """Replace the model's earlier texts with the fresh ones, and keep what a person did."""
    own = [text for text in present if _digest(text) not in entry.written]
    deleted = {*entry.deleted, *entry.written}.difference(map(_digest, present))
    new = [text for text in fresh if _digest(text) not in deleted and text not in own]
    written = [_digest(text) for text in new]
    return new + own, LedgerEntry(definition_digest(document), written, sorted(deleted))


def read_ledger(path: Path) -> dict[str, LedgerEntry]:
    try:
        content = json.loads(when_free(path.read_bytes))
        if (version := content["format"]) == FORMAT:
            return {
                tool: LedgerEntry(each["definition"], [*each["written"]], [*each["deleted"]])
                for tool, each in content["tools"].items()
            }
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise StoredDataError(
            f"{path} is damaged. Restore it, or delete it: all that its file holds then counts as "
            "written by you, and is kept."
        ) from None
    raise StoredDataError(
        f"{path} has format {version!r}, and this release reads {FORMAT}. Upgrade "
        "langchain-toolsearch."
    )


def ledger_text(entries: Mapping[str, LedgerEntry]) -> str:
    """Return JSON with one line for each tool, which version control can merge."""
    lines = (
        f"{json.dumps(tool)}: {json.dumps(entries[tool]._asdict())}" for tool in sorted(entries)
    )
    return f'{{"format": {FORMAT}, "tools": {{\n' + ",\n".join(lines) + "\n}}\n"


def _digest(text: str) -> str:
    return digest(text, 10)
