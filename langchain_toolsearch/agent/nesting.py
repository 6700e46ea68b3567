"""An agent inside another graph: whose loaded tools are whose, and how they last between turns.

A subgraph starts each turn with only the keys that its parent has, and a supervisor may keep only
its last message. So such an agent's messages carry a copy of what it has loaded.
"""

from collections.abc import Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import ensure_config

from ..index.tool_index import ToolIndex
from ..search.loaded_state import FORMAT, last_turn, merge_loaded, own_part
from ..search.options import Options
from .state import read_loaded

CARRIED = "toolsearch_loaded"
"""The key in a message's `response_metadata`."""

_Message = TypeVar("_Message", bound=BaseMessage)
_agents: WeakKeyDictionary[ToolIndex, set[str]] = WeakKeyDictionary()


def this_node() -> str:
    """Tells apart the model nodes that share a history."""
    return "/".join(filter(None, [_agent(), *_node_path()[-1:]]))


def _node_path() -> list[str]:
    """The names of the nodes down to this one, which a restart does not change."""
    namespace = ensure_config().get("configurable", {}).get("checkpoint_ns", "")
    nodes = (part.partition(":")[0] for part in namespace.split("|"))
    return [node for node in nodes if not node.isdigit()]


def loaded_by_this_agent(search: Options, state: object, messages: Sequence[Any]) -> dict[str, Any]:
    """The state's value, with the agent that is about to call its model in front."""
    loaded, agent = read_loaded(state), _agent()
    of_this_index = _agents.setdefault(search.index, set())
    of_this_index.add(agent)
    if loaded.get("agent") != agent:
        # What the one before found in the same index is of use to this one too.
        found = loaded["tools"] if loaded.get("agent") in of_this_index else []
        limits = {"max_loaded": search.max_loaded, "max_tokens": search.max_tokens}
        loaded = merge_loaded(loaded, {"format": FORMAT, "agent": agent, "tools": found, **limits})
    for message in reversed(messages if agent else ()):
        carried = getattr(message, "response_metadata", {}).get(CARRIED)
        if carried and carried.get("agent") == agent:
            is_later = last_turn(carried) > last_turn(loaded)
            return merge_loaded(loaded, carried) if is_later else loaded
    return loaded


def carrying(message: _Message, loaded: dict[str, Any]) -> _Message:
    if not loaded.get("agent") or not loaded.get("tools"):
        return message
    carried = {key: value for key, value in own_part(loaded).items() if key != "offered"}
    metadata = message.response_metadata | {CARRIED: carried}
    return message.model_copy(update={"response_metadata": metadata})


def _agent() -> str:
    """Empty for the outermost graph. A name tells apart agents that one node calls."""
    path = _node_path()[:-1]
    name = ensure_config().get("metadata", {}).get("lc_agent_name")
    return "/".join([*path, name] if path and name else path)
