"""What LangGraph tells the running node only through its config, such as its path and its state."""

from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import (
    BaseChannel,
    EphemeralValue,
    LastValue,
    UntrackedValue,
)

AGENT_NAME = "lc_agent_name"
"""The key in a run's metadata under which `create_agent` puts the agent's name."""


def configurable() -> Any:
    """Return what LangGraph has handed the running task, which is nothing outside a graph."""
    return _config().get("configurable", {})


def has_checkpointer() -> bool:
    return bool(configurable().get("__pregel_checkpointer"))


def node_path() -> list[str]:
    """Return the names of the nodes down to the running one, which a restart does not change."""
    namespace = configurable().get("checkpoint_ns", "")
    nodes = (part.partition(":")[0] for part in namespace.split("|"))
    return [node for node in nodes if not node.isdigit()]


def agent_name() -> Any:
    return _config().get("metadata", {}).get(AGENT_NAME)


def is_in_a_node() -> bool:
    return _function("__pregel_send") is not None


def write_state(key: str, value: Any) -> None:
    """Add an update to those of the running node, whose return value is not ours to change."""
    if write := _function("__pregel_send"):
        write([(key, value)])


def read_state(key: str) -> Any:
    """Return a value of the running graph's state, or None if the state has no such key."""
    read = _function("__pregel_read")
    try:
        return read([key], False).get(key) if read else None
    except KeyError as error:
        if error.args != (key,):
            raise
        return None


def copy_of_channel(key: str) -> BaseChannel[Any, Any, Any] | None:
    """Return a copy of what holds and updates one key of the state, if the state has that key."""
    channel: BaseChannel[Any, Any, Any] | None = _function("__pregel_read").args[1].get(key)
    return channel.copy() if channel else None


def keeps_one_value(channel: BaseChannel[Any, Any, Any]) -> bool:
    """Say whether a channel has no reducer, and so takes only one update in a step."""
    return isinstance(channel, LastValue | UntrackedValue | EphemeralValue)


def _config() -> Any:
    return var_child_runnable_config.get() or {}


def _function(key: str) -> Any:
    """Return a function that LangGraph gives each node, or None outside a node."""
    function = configurable().get(key)
    if function is None and "langgraph_node" in _config().get("metadata", {}):
        raise RuntimeError(
            "langchain-toolsearch cannot reach graph state with this version of LangGraph. "
            "Upgrade langchain-toolsearch, or go back to the LangGraph you had."
        )
    return function
