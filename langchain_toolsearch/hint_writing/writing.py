"""`write_hints`, and the two passes that it shares with the `describe` command."""

import logging
import os
from collections.abc import Iterable

from langchain_core.runnables import Runnable

from ..index.documents import Document, Tools
from ..index.tool_index import ToolIndex, core_of
from ..index.words import stems
from .batches import BATCH_SIZE, BatchWriter, ChatModel, Texts, WritingReport
from .cases_file import CasesFile
from .hints_file import HintsFile
from .prompts import CASES, HINTS, line_for

logger = logging.getLogger(__name__)

# A case that shares this much of its words with one of its tool's hints would only test that hint.
_TOO_ALIKE = 0.8


def write_hints(
    index: ToolIndex | Tools,
    model: ChatModel,
    *,
    path: str | os.PathLike[str] | None = None,
    batch_size: int = BATCH_SIZE,
    progress: bool = True,
) -> dict[str, list[str]]:
    """Have a model write a summary, keywords and example requests for each tool.

    Returns a dict for `ToolIndex(hints=...)`, keyed by `server/original_name` or a local tool's
    name. Tools that fail are left out, with a warning in the log. If the model cannot write
    anything, this raises `RuntimeError`.

    Args:
        index: A `ToolIndex`, or tools. It is not changed.
        model: Any chat model. It needs neither tool calling nor structured output.
        path: A JSON file that keeps the hints, and is saved after each batch. The model is then
            asked only about new or changed tools, and your edits of the file are kept.
        batch_size: The most tools in one request.
        progress: Whether to show progress on stderr.
    """
    if not isinstance(model, Runnable):
        raise TypeError(
            f"model must be a chat model, not a {type(model).__name__}. For a name, pass "
            'init_chat_model("provider:name").'
        )
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    file = HintsFile(path)
    report = fill_hints(file, documents_of(index), BatchWriter(model, batch_size, progress))
    if report.failed and not report.written and (report.stopped or not file.hints):
        raise RuntimeError(" ".join(report.problems()[:3]))
    for problem in report.problems():
        logger.warning("%s", problem)
    return file.hints


def documents_of(tools: ToolIndex | Tools) -> list[Document]:
    """Return one document for each `server/original_name`."""
    index = tools if isinstance(tools, ToolIndex) else ToolIndex(tools, strategy="regex")
    documents = core_of(index).catalog.by_name.values()
    return list({each.origin.path: each for each in documents}.values())


def fill_hints(
    file: HintsFile, documents: list[Document], writer: BatchWriter, queries: Iterable[str] = ()
) -> WritingReport:
    """Write the hints that the file lacks. None of them repeats one of these test queries."""
    taken = set(map(_words, queries))

    def keep(texts: Texts) -> Texts:
        kept = {d: new for d in texts if (new := [t for t in texts[d] if _words(t) not in taken])}
        file.save(kept)
        return kept

    return writer.write(HINTS, {d: line_for(d, ()) for d in file.outdated(documents)}, keep)


def fill_cases(
    file: CasesFile, documents: list[Document], writer: BatchWriter, hints: HintsFile
) -> WritingReport:
    """Write the cases that the file lacks. None of them repeats a hint or another case."""
    outdated = file.outdated(documents)
    taken = {_words(hint) for each in documents for hint in hints.hints_of(each)}

    def is_new(query: str, document: Document) -> bool:
        words = _words(query)
        own = map(_words, hints.hints_of(document))
        if words in taken or any(len(words & o) >= _TOO_ALIKE * len(words | o) for o in own):
            return False
        taken.add(words)
        return True

    def keep(texts: Texts) -> Texts:
        # A spreadsheet would run a cell that starts with one of these signs as a formula.
        plain = {d: [query.lstrip("=+-@ ") for query in texts[d]] for d in texts}
        kept = {d: new for d in plain if (new := [q for q in plain[d] if is_new(q, d)])}
        file.save(kept)
        return kept

    taken.update(map(_words, file.queries_kept(outdated)))
    return writer.write(CASES, {d: line_for(d, hints.hints_of(d)) for d in outdated}, keep)


def _words(text: str) -> frozenset[str]:
    return frozenset(stems(text) or [text])
