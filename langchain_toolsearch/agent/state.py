"""The `loaded_tools` key of graph state."""

from typing import Annotated, Any

from langgraph.graph import MessagesState

from ..search.loaded_state import KEY, field_of, merge_loaded, readable
from .internals.running_node import is_in_a_node

LoadedTools = Annotated[dict[str, Any], merge_loaded]
"""The type of the `loaded_tools` key, for a state schema of your own."""


class SearchState(MessagesState, total=False):
    """`MessagesState`, and the tools that the thread has loaded."""

    loaded_tools: LoadedTools


def read_loaded(state: object) -> dict[str, Any]:
    loaded = field_of(state, KEY, ...)
    if loaded is ... and is_in_a_node():
        raise ValueError(
            f"The graph state has no {KEY!r} key, so found tools cannot be remembered. Build the "
            f"graph on SearchState, or add `{KEY}: LoadedTools` to your own schema, and annotate "
            "each node's state with that schema: a node annotated MessagesState cannot see the key."
        )
    return {} if loaded is ... else readable(loaded)


def update_to(loaded: dict[str, Any], state: object) -> dict[str, Any]:
    """Return the state update for this value. It is empty if the state already has the value."""
    return {} if loaded == field_of(state, KEY) else {KEY: loaded}
