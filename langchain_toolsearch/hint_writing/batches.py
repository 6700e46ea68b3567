"""Asking a model about tools in batches, and asking again about those that it missed."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable

from ..index.documents import Document
from ..provider_errors import status_of, without_keys
from .progress import progress_of
from .prompts import Assignment, messages_for
from .replies import texts_in

BATCH_SIZE = 10
# A batch and its reply then fit the 4,096 tokens that a local model often has.
MAX_BATCH_BYTES = 6_000
MAX_FAILURES_IN_A_ROW = 6

_HOPELESS = {
    401: "Check the provider's key.",
    402: "Check the account's credit.",
    404: "Check the model's name and the provider's URL.",
}
_UNUSABLE = "The reply had no usable entry. It may have hit the model's token limit."
_REPEATED = "The reply only repeated hints or cases that exist."

ChatModel = Runnable[LanguageModelInput, Any]
Texts = dict[Document, list[str]]


@dataclass
class WritingReport:
    """What came of asking about some tools."""

    noun: str
    written: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """The cause for each tool that got nothing, by `server/original_name`."""
    stopped: str = ""
    """Why the rest of the tools were given up, if they were."""

    def problems(self) -> list[str]:
        """Return a line for each cause of failure, with the tools that it affected."""
        by_cause: dict[str, list[str]] = {}
        for tool, cause in self.failed.items():
            by_cause.setdefault(cause, []).append(tool)
        return [
            f"No {self.noun} were written for {', '.join(tools[:5])}"
            f"{f' and {len(tools) - 5} more' if len(tools) > 5 else ''}. {cause}"
            for cause, tools in by_cause.items()
        ]


@dataclass(frozen=True)
class BatchWriter:
    model: ChatModel
    batch_size: int = BATCH_SIZE
    shows_progress: bool = True

    def write(
        self, assignment: Assignment, lines: Mapping[Document, str], keep: Callable[[Texts], Texts]
    ) -> WritingReport:
        """Ask about the tools that these lines show. `keep` returns what it took of each reply.

        Batches shrink to what the model manages, and grow again while it succeeds. A tool has
        failed only once it has failed alone, so one bad tool costs no other tool its texts.
        """
        report, failed = WritingReport(assignment.noun), dict[Document, str]()
        queue, size, failures = deque(self._batches(lines)), self.batch_size, 0
        with progress_of(assignment.noun, len(lines), self.shows_progress) as advance:
            while queue and not report.stopped:
                waiting = queue.popleft()
                batch, rest = waiting[:size], waiting[size:]
                texts, cause, advice = self._ask(assignment, {each: lines[each] for each in batch})
                kept = keep(texts) if texts else {}
                missed = [each for each in batch if each not in kept]
                report.written += len(kept)
                failures = 0 if texts else failures + 1
                size = size + 1 if len(texts) == len(batch) else len(texts) or (len(batch) + 1) // 2
                if advice or failures == MAX_FAILURES_IN_A_ROW:
                    advice = advice or f"We stopped after {failures} failed requests in a row."
                    report.stopped = f"{cause} {advice}"
                    missed += [each for each, why in failed.items() if why == cause]
                elif missed and len(batch) == 1:
                    failed[missed.pop()] = _REPEATED if texts else cause
                # Other batches go first, so that a run of bad tools does not look like an outage.
                half = len(missed) // 2
                queue.extend(filter(None, [rest, missed[:half], missed[half:]]))
                advance(report.written)
        failed |= {each: report.stopped for batch in queue for each in batch}
        report.failed = {each.origin.path: failed[each] for each in lines if each in failed}
        return report

    def _ask(self, assignment: Assignment, lines: Mapping[Document, str]) -> tuple[Texts, str, str]:
        """Return the texts, why any are missing, and what to do if no request can succeed."""
        try:
            reply = self.model.invoke(messages_for(assignment, lines.values()))
        except Exception as error:
            cause = f"The model failed with {without_keys(error, self.model).rstrip('.')}."
            return {}, cause, _HOPELESS.get(status_of(error), "")
        text = reply.text if isinstance(reply, BaseMessage) else str(reply)
        return texts_in(text, list(lines), assignment.fields), _UNUSABLE, ""

    def _batches(self, lines: Mapping[Document, str]) -> Iterator[list[Document]]:
        """Keep servers apart, so that one server's text cannot steer the hints of another."""
        by_server: dict[str | None, list[Document]] = {}
        for document in lines:
            by_server.setdefault(document.origin.server, []).append(document)
        for documents in by_server.values():
            yield from self._bounded(documents, lines)

    def _bounded(
        self, documents: Sequence[Document], lines: Mapping[Document, str]
    ) -> Iterator[list[Document]]:
        batch: list[Document] = []
        total = 0
        for document in documents:
            size = len(lines[document].encode())
            if batch and (len(batch) == self.batch_size or total + size > MAX_BATCH_BYTES):
                yield batch
                batch, total = [], 0
            batch.append(document)
            total += size
        yield batch
