"""Picks the few tools of a server that are worth reading as suppliers, and caches their profiles.

Nothing is prepared when tools are indexed, and no cache here keeps a tool or an index alive.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from langchain_core.tools import BaseTool

from ..catalog import Lookup
from ..core import IndexCore
from ..documents import Document
from .profiles import ToolProfile, profile_of

# A server with more tools than the sum of these is not read in full.
_WITH_THE_NOUN, _SHORTEST = 40, 60

_profiles: dict[int, ToolProfile] = {}


@dataclass
class _ServerNames:
    """The slots and names of a server's tools, every user's included, the shortest name first."""

    slots: list[int]
    names: list[str]
    by_noun: dict[str, list[int]] = field(default_factory=dict)


_names: weakref.WeakKeyDictionary[IndexCore, tuple[int, dict[str | None, _ServerNames]]]
_names = weakref.WeakKeyDictionary()


def profile(tool: BaseTool) -> ToolProfile:
    # Tools cannot be hashed, so a weak dictionary cannot hold them.
    if (known := _profiles.get(id(tool))) is None:
        known = _profiles[id(tool)] = profile_of(tool)
        weakref.finalize(tool, _profiles.pop, id(tool), None)
    return known


def candidates(index: IndexCore, catalog: Lookup, server: str | None, kind: str) -> list[Document]:
    """Return the catalog's tools that have this word in their names, and the server's most general.

    General tools have short names. This takes no lock: a slot that a change has just given to
    another tool yields, at worst, one more candidate.
    """
    version = index._version
    by_slot, by_name = catalog.by_slot, catalog.by_name
    if (known := _names.get(index)) is None or known[0] != version:
        known = _names[index] = version, {}
    if (listed := known[1].get(server)) is None:
        listed = known[1][server] = _listed(by_slot, server)
    if kind not in listed.by_noun:
        # The stem of "category" is "categori".
        start = kind.removesuffix("i") or kind
        named = zip(listed.slots, listed.names, strict=True)
        listed.by_noun[kind] = [slot for slot, name in named if start in name]

    def first(slots: list[int], count: int) -> list[Document]:
        documents = (by_slot[slot] for slot in slots if slot < len(by_slot))
        own = (d for d in documents if d and d.origin.server == server and by_name.get(d.name) is d)
        return list(islice(own, count))

    found = first(listed.by_noun[kind], _WITH_THE_NOUN) + first(listed.slots, _SHORTEST)
    return list(dict.fromkeys(found))


def _listed(by_slot: Sequence[Document | None], server: str | None) -> _ServerNames:
    own = [each for each in by_slot if each and each.origin.server == server]
    own.sort(key=lambda each: len(each.origin.name))
    return _ServerNames([each.slot for each in own], [each.origin.name.lower() for each in own])
