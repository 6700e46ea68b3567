"""The base class of all strategies, built in or your own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

from ..catalog import Scope
from ..documents import Document


class Strategy(ABC):
    """Ranks tools. Subclass it and write `rank`; an instance that keeps state serves one index."""

    hint = "Query with a verb and its object, like 'resize image', and no specific values."
    """A sentence that tells the model how to phrase a query."""

    cut = 0.0
    """`search_tools` leaves out hits that score under this share of the best."""

    floor = 0.0
    """`search_tools` says that nothing fits when the best score is under this."""

    doubt = 0.0
    """A result is doubtful when the best score is under this."""

    sure = math.inf
    """A result is never doubtful when the best score is at least this, in whatever script."""

    may_translate = True
    """True if a query in another script than the tools may still find the right tool."""

    @abstractmethod
    def rank(self, query: str, scope: Scope, k: int) -> Iterable[tuple[Document, float]]:
        """Score the documents that match, higher for better, in any order.

        The index keeps the best `k` that are in scope. Raise `QueryError` for a query that the
        model should rephrase. Several threads may rank at once.
        """

    def doubts(self, query: str, scope: Scope, best: tuple[Document, float]) -> bool:
        """Return True if even this tool, which has the best score, may not fit the query."""
        return bool(self.doubt and best[1] < self.doubt)

    def prepare(self, added: list[Document]) -> None:  # noqa: B027
        """Do the slow or fallible part of a change, while searches go on without it."""

    def update(self, added: list[Document], removed: list[Document]) -> None:  # noqa: B027
        """Apply the prepared change, while no search runs. A replaced tool is in both lists.

        If this raises, the index drops the change, so leave your own state as it was.
        """

    def explain(self, query: str, document: Document) -> str:
        """Say in a few words why a document matched."""
        return f"ranked by {type(self).__name__}"
