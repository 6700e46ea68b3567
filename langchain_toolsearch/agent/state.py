"""What a thread has loaded, as plain JSON in graph state."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from langgraph.config import get_config
from langgraph.graph import MessagesState

from ..errors import StoredDataError

KEY = "loaded_tools"
FORMAT = 1

_MISSING_KEY = (
    f"The graph state has no {KEY!r} key, so found tools cannot be remembered. Build the graph "
    f"on SearchState, or add `{KEY}: LoadedTools` to your own schema, and annotate each node's "
    "state with that schema: a node annotated MessagesState cannot see the key."
)


class Entry(TypedDict):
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
    """The reducer. An update has the shape of the state, since a subgraph returns all of it.

    Agents that share the key take turns. What the others have loaded is parked meanwhile.
    """
    current, update = _readable(current), _readable(update)
    if not current and not update:
        return {}
    agent: Any = update.get("agent", current.get("agent"))
    parked = _latest(current.get("parked", {}), update.get("parked", {}))
    if current.get("agent", agent) != agent:
        parked = _latest(parked, {current["agent"]: own_part(current)})
        current = parked.get(agent, {})
    merged = own_part(current | update)
    if others := {name: each for name, each in parked.items() if name != agent}:
        merged["parked"] = others
    entries = {each["name"]: each for each in [*current.get("tools", ()), *update.get("tools", ())]}
    merged["tools"] = within(list(entries.values()), merged["max_loaded"], merged["max_tokens"])
    merged["always"] = current.get("always", {}) | update.get("always", {})
    return merged


def own_part(loaded: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in loaded.items() if key != "parked"}


def last_turn(loaded: dict[str, Any]) -> int:
    return max((entry["used"] for entry in loaded.get("tools", ())), default=0)


def _latest(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """By agent. Subgraphs that ran side by side each return a stale copy of the others."""
    return old | {
        a: each for a, each in new.items() if last_turn(each) >= last_turn(old.get(a, {}))
    }


def within(entries: list[Entry], max_loaded: int, max_tokens: int | None) -> list[Entry]:
    """Drop the entries longest unused until the rest fit, and keep their order."""
    kept: set[str] = set()
    tokens = 0
    for entry in sorted(entries, key=lambda entry: -entry["used"])[:max_loaded]:
        tokens += entry["tokens"]
        if max_tokens is not None and tokens > max_tokens:
            break
        kept.add(entry["name"])
    return [entry for entry in entries if entry["name"] in kept]


LoadedTools = Annotated[dict[str, Any], merge_loaded]
"""The type of the `loaded_tools` key, for a state schema of your own."""


class SearchState(MessagesState, total=False):
    """`MessagesState`, and the tools that the thread has loaded."""

    loaded_tools: LoadedTools


def prefetch_note(query: str, name: str) -> str:
    """Says, without its text, that this query loaded this tool."""
    return hashlib.sha256(repr((query, name)).encode(errors="replace")).hexdigest()[:12]


def field_of(state: object, key: str, default: Any = None) -> Any:
    """Read a key from a TypedDict, a dataclass or a Pydantic model."""
    return state.get(key, default) if isinstance(state, Mapping) else getattr(state, key, default)


def read_loaded(state: object) -> dict[str, Any]:
    loaded = field_of(state, KEY, ...)
    if loaded is ... and _node_writer():
        raise ValueError(_MISSING_KEY)
    return {} if loaded is ... else _readable(loaded)


def write_loaded(value: dict[str, Any]) -> None:
    """Add an update to those of the running node, whose return value is not ours to change."""
    if write := _node_writer():
        write([(KEY, value)])


def running_thread_names() -> dict[str, list[str]]:
    """In the running graph: by bound name, a tool's name in the index and its original name."""
    read = _of_the_node("__pregel_read")
    try:
        loaded = _readable(read([KEY], False).get(KEY)) if read else {}
    except KeyError as error:
        if error.args != (KEY,):
            raise
        return {}
    names = {name: [original] for name, (_, original) in loaded.get("always", {}).items()}
    for entry in loaded.get("tools", ()):
        names.setdefault(entry["name"], []).extend([entry["key"], entry["origin"][1]])
    return names


def _node_writer() -> Any:
    return _of_the_node("__pregel_send")


def _of_the_node(key: str) -> Any:
    """A function that LangGraph gives each node, and has no public name for. None outside one."""
    try:
        config = get_config()
    except RuntimeError:
        return None
    function = config.get("configurable", {}).get(key)
    if function is None and "langgraph_node" in config.get("metadata", {}):
        raise RuntimeError(
            "langchain-toolsearch cannot reach graph state with this version of LangGraph. "
            "Upgrade langchain-toolsearch, or go back to the LangGraph you had."
        )
    return function


def _readable(loaded: dict[str, Any] | None) -> dict[str, Any]:
    if loaded and (not isinstance(loaded, dict) or loaded.get("format") != FORMAT):
        raise StoredDataError(
            f"{KEY!r} in this thread's state is not in format {FORMAT}. If a later release of "
            "langchain-toolsearch wrote it, upgrade; otherwise leave that key to the library."
        )
    return loaded or {}
