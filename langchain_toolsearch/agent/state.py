"""The `loaded_tools` key of graph state."""

from typing import Annotated, Any

from langgraph.config import get_config
from langgraph.graph import MessagesState

from ..search.loaded_state import KEY, field_of, merge_loaded, readable

_MISSING_KEY = (
    f"The graph state has no {KEY!r} key, so found tools cannot be remembered. Build the graph "
    f"on SearchState, or add `{KEY}: LoadedTools` to your own schema, and annotate each node's "
    "state with that schema: a node annotated MessagesState cannot see the key."
)


LoadedTools = Annotated[dict[str, Any], merge_loaded]
"""The type of the `loaded_tools` key, for a state schema of your own."""


class SearchState(MessagesState, total=False):
    """`MessagesState`, and the tools that the thread has loaded."""

    loaded_tools: LoadedTools


def read_loaded(state: object) -> dict[str, Any]:
    loaded = field_of(state, KEY, ...)
    if loaded is ... and _node_writer():
        raise ValueError(_MISSING_KEY)
    return {} if loaded is ... else readable(loaded)


def write_loaded(value: dict[str, Any]) -> None:
    """Add an update to those of the running node, whose return value is not ours to change."""
    if write := _node_writer():
        write([(KEY, value)])


def running_thread_names() -> dict[str, list[str]]:
    """In the running graph: by bound name, a tool's name in the index and its original name."""
    read = _of_the_node("__pregel_read")
    try:
        loaded = readable(read([KEY], False).get(KEY)) if read else {}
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
