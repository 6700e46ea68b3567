"""What a thread has loaded, as plain JSON in graph state."""

from collections.abc import Mapping
from typing import Any, TypedDict

from ..digests import digest
from ..errors import StoredDataError

KEY = "loaded_tools"
FORMAT = 1
SENT_AS_IS = "sent_as_is"
"""The key that says that the graph uses `tools_for`, and so sends its history unchanged."""
READER = "reader"
"""The key for the name under which the thread has `read_result`, once a result has been cut."""


class LoadedEntry(TypedDict):
    name: str
    """The name that the model sees."""
    key: str
    """The name in the index."""
    origin: list[str | None]
    """The server and original name that `name` meant when it was loaded."""
    used: int
    """The turn in which it was last found or called."""
    tokens: int


def merge_loaded(current: dict[str, Any] | None, update: dict[str, Any] | None) -> dict[str, Any]:
    """Apply an update, which has the shape of the state because a subgraph returns all of it.

    Agents that share the key take turns, and what the others have loaded is parked meanwhile.
    """
    current, update = readable(current), readable(update)
    if not current and not update:
        return {}
    agent: Any = update.get("agent", current.get("agent"))
    parked = _latest(current.get("parked", {}), update.get("parked", {}))
    if current.get("agent", agent) != agent:
        parked = _latest(parked, {current["agent"]: _own_part(current)})
        current = parked.get(agent, {})
    merged = _own_part(current | update)
    if others := {name: each for name, each in parked.items() if name != agent}:
        merged["parked"] = others
    entries = {each["name"]: each for each in [*current.get("tools", ()), *update.get("tools", ())]}
    merged["tools"] = within(list(entries.values()), merged["max_loaded"], merged["max_tokens"])
    merged["always"] = current.get("always", {}) | update.get("always", {})
    offered = (current.get("offered") or {}) | (update.get("offered") or {})
    names = {*merged["always"], *(entry["name"] for entry in merged["tools"])}
    merged["offered"] = {name: version for name, version in offered.items() if name in names}
    return merged


def other_names(loaded: dict[str, Any]) -> dict[str, list[str]]:
    """For each name that the model sees, return the tool's name in the index and at its source."""
    names = {name: [original] for name, (_, original) in loaded.get("always", {}).items()}
    for entry in loaded.get("tools", ()):
        names.setdefault(entry["name"], []).extend([entry["key"], entry["origin"][1]])
    return names


def _own_part(loaded: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in loaded.items() if key != "parked"}


def last_turn(loaded: dict[str, Any]) -> int:
    return max((entry["used"] for entry in loaded.get("tools", ())), default=0)


def _latest(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Keep each agent's later value, since parallel subgraphs return stale copies of the others."""
    return old | {
        a: each for a, each in new.items() if last_turn(each) >= last_turn(old.get(a, {}))
    }


def within(
    entries: list[LoadedEntry], max_loaded: int, max_tokens: int | None
) -> list[LoadedEntry]:
    """Drop the entries longest unused until the rest fit, and keep their order."""
    if len(entries) <= max_loaded and max_tokens is None:
        return entries
    kept: set[str] = set()
    tokens = 0
    for entry in sorted(entries, key=lambda entry: -entry["used"])[:max_loaded]:
        tokens += entry["tokens"]
        if max_tokens is not None and tokens > max_tokens:
            break
        kept.add(entry["name"])
    return [entry for entry in entries if entry["name"] in kept]


def prefetch_note(query: str, name: str) -> str:
    """Return a digest that records that this query loaded this tool, without the query's text."""
    return digest(repr((query, name)), 12)


def field_of(state: object, key: str, default: Any = None) -> Any:
    """Read a key from a TypedDict, a dataclass or a Pydantic model."""
    return (
        state.get(key, default)
        if isinstance(state, (dict, Mapping))
        else getattr(state, key, default)
    )


def readable(loaded: dict[str, Any] | None) -> dict[str, Any]:
    if loaded and (not isinstance(loaded, dict) or loaded.get("format") != FORMAT):
        raise StoredDataError(
            f"{KEY!r} in this thread's state is not in format {FORMAT}. If a later release of "
            "langchain-toolsearch wrote it, upgrade; otherwise leave that key to the library."
        )
    return loaded or {}
