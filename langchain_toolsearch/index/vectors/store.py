"""What tools and lessons need from the place that holds their vectors."""

# ruff: noqa: B027 - the empty methods are defaults

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

from .embedder import Vectors
from .matrix import HeldVectors

if TYPE_CHECKING:
    from chromadb import Collection

T = TypeVar("T")
Work = Callable[["Collection"], T]
"""A function of a collection. It must be picklable, since it may run in a helper process."""


class Store(ABC):
    """One Chroma collection. An index has one store for its tools and one for its lessons.

    `read` and `change` reach the records that outlast the process. `load` and `compact` manage a
    copy in memory. A store that lacks either part does nothing for it.
    """

    is_shared = False
    """True if queries see what other workers write."""

    @abstractmethod
    def query(self, work: Work[T], needed: HeldVectors | None = None) -> T | None:
        """Run `work` on the collection that answers queries, or return None if there is none.

        Any of the `needed` vectors that the collection has lost are put back first.
        """

    def read(self, work: Work[T]) -> T | None:
        """Run `work` on the stored collection, or return None if it is missing or damaged."""
        return None

    def change(self, work: Work[list[str]], *, deletes: bool = False) -> int:
        """Let `work` write to the stored collection or delete from it. Count the ids it returns."""
        return 0

    def check_model(self) -> None:
        """Raise `StoredDataError` if the stored vectors come from another embedding model."""

    def load(self, vectors: Mapping[str, Vectors], *, replace: bool = False) -> None:
        """Let queries find these vectors. A known id is skipped, unless `replace` is true."""

    def compact(self, needed: HeldVectors, no_change: AbstractContextManager[object]) -> None:
        """Free the memory of vectors that are not `needed`, while searches and changes go on."""
