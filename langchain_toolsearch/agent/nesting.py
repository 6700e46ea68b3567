"""An agent inside another graph: whose loaded tools are whose, and how they last between turns.

A subgraph starts each turn with only the keys that its parent has, and a supervisor may keep only
its last message. So such an agent's messages carry the changes to what it has loaded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

from langchain_core.messages import BaseMessage

from ..digests import digest
from ..index.tool_index import ToolIndex
from ..search.loaded_state import FORMAT, last_turn, merge_loaded
from ..search.options import Options
from .internals.running_node import agent_name, node_path
from .state import read_loaded

_CARRIED = "toolsearch_loaded"
"""The key in a message's `response_metadata`."""

_Message = TypeVar("_Message", bound=BaseMessage)


@dataclass
class _IndexUsers:
    """The agents that use one index in this process."""

    tool_nodes: WeakSet[Any] = field(default_factory=WeakSet)
    have_run: set[str] = field(default_factory=set)
    known: tuple[object, str] = (None, "")

    def fingerprint(self, search: Options) -> str | None:
        """Return a digest by which a later process knows this index, if agents share the index."""
        if len(self.tool_nodes) < 2:
            return None
        # The catalog replaces this mapping whenever it changes.
        if (names := search.core.catalog.by_name) is not self.known[0]:
            self.known = names, digest(" ".join(sorted(names)), 12)
        return self.known[1]


_users: WeakKeyDictionary[ToolIndex, _IndexUsers] = WeakKeyDictionary()


def note_tool_node(search: Options, node: object) -> None:
    _users.setdefault(search.index, _IndexUsers()).tool_nodes.add(node)


def this_node() -> str:
    """Return a name that tells apart the model nodes that share a history."""
    return "/".join(filter(None, [_agent(), *node_path()[-1:]]))


def loaded_by_this_agent(search: Options, state: object, messages: Sequence[Any]) -> dict[str, Any]:
    """Return the state's `loaded_tools`, as the agent that is about to call its model has them."""
    loaded, agent = read_loaded(state), _agent()
    users = _users.get(search.index) or _users.setdefault(search.index, _IndexUsers())
    users.have_run.add(agent)
    index = users.fingerprint(search)
    if (before := loaded.get("agent")) != agent:
        # What the agent before found in the same index is of use to this one too.
        is_same_index = before in users.have_run or (index and index == loaded.get("index"))
        own = {"format": FORMAT, "agent": agent, "tools": loaded["tools"] if is_same_index else []}
        own |= {"max_loaded": search.max_loaded, "max_tokens": search.max_tokens}
        loaded = merge_loaded(loaded, own)
    if index and index != loaded.get("index"):
        loaded = loaded | {"index": index}
    if agent and last_turn(carried := _carried_by(messages, agent)) > last_turn(loaded):
        return merge_loaded(loaded, carried)
    return loaded


def carrying(message: _Message, loaded: dict[str, Any], history: Sequence[Any]) -> _Message:
    """Add to a nested agent's message what it has loaded and the history does not yet carry."""
    if not (agent := loaded.get("agent")) or not loaded.get("tools"):
        return message
    if message.type == "ai" and not getattr(message, "tool_calls", None):
        # Of the messages since the user last spoke, a supervisor may keep only this one.
        spoke = (at for at in reversed(range(len(history))) if history[at].type == "human")
        history = history[: next(spoke, 0)]
    known = _carried_by(history, agent)
    entries = {entry["name"]: entry for entry in known["tools"]}
    tools = [entry for entry in loaded["tools"] if entries.get(entry["name"]) != entry]
    always = {n: meant for n, meant in loaded["always"].items() if known["always"].get(n) != meant}
    if not tools and not always:
        return message
    changes = {"agent": agent, "tools": tools} | ({"always": always} if always else {})
    metadata = message.response_metadata | {_CARRIED: changes}
    return message.model_copy(update={"response_metadata": metadata})


def _carried_by(messages: Sequence[Any], agent: str) -> dict[str, Any]:
    """Add up the changes that this agent's messages carry."""
    tools, always = dict[str, Any](), dict[str, Any]()
    for message in messages:
        changes = getattr(message, "response_metadata", {}).get(_CARRIED)
        if changes and changes.get("agent") == agent:
            tools |= {entry["name"]: entry for entry in changes["tools"]}
            always |= changes.get("always", {})
    return {"format": FORMAT, "tools": list(tools.values()), "always": always}


def _agent() -> str:
    """Return the running agent's path and name, or "" for the outermost graph."""
    path = node_path()[:-1]
    return "/".join([*path, name] if path and (name := agent_name()) else path)
