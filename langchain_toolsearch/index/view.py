"""What one run has of an index."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from .lookup import Lookup
from .user_catalog import Shelf


class Share(NamedTuple):
    """What one source has for a user."""

    shelves: Sequence[Shelf] = ()
    down: Sequence[str] = ()
    signed_out: Sequence[str] = ()
    user: str = ""


class UserSource(Protocol):
    @property
    def servers(self) -> Collection[str]:
        """Those that it lists for each user."""

    def share_of(self, runtime: Any) -> Share:
        """For the user of this run. It blocks while their servers connect."""


class View(NamedTuple):
    catalog: Lookup
    down: list[str]
    """The servers that have yet to list their tools, or cannot be reached now."""
    signed_out: list[str]
    """Those that want the user to sign in."""
    user: str
    """A digest of whose it is, for graph state."""
