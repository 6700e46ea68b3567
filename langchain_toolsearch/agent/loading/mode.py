"""The interface of a loading mode."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool

from ...search import prompts
from ...search.offer import Offer


class Rendering(NamedTuple):
    """The tools and messages of one request to one model."""

    tools: list[BaseTool]
    messages: list[AnyMessage]
    note: dict[str, Any] | None = None
    """What to store with the reply, so that later requests can start exactly as this one did."""
    appended: Sequence[str] = ()
    """The texts that were appended to messages of the history."""
    may_write_calls: bool = False
    """True if a call in the text of this model's reply is probably a mistake."""


class Recipient(NamedTuple):
    """What a loading mode needs to know about the model and the thread."""

    checks_prefix: bool
    """True if the model rejects its earlier thinking once the request before it has changed."""
    narrow: Callable[[BaseTool], BaseTool]
    """Rewrites a tool in the form that the provider accepts."""
    sends_examples: bool
    """True if the client's `bind_tools` sends the `input_examples` in a tool's `extras`."""
    agent: str = ""
    """The name of the model node, which tells apart agents that share a history."""
    stored: Sequence[AnyMessage] = ()
    """The thread's whole history, of which middleware may send only a part."""

    def bound(self, tool: BaseTool) -> BaseTool:
        """Return a tool as it goes into the request's `tools`."""
        if tool.extras and "input_examples" in tool.extras and not self.sends_examples:
            extras = {key: value for key, value in tool.extras.items() if key != "input_examples"}
            description = prompts.with_examples(tool.description, tool.extras)
            tool = tool.model_copy(update={"description": description, "extras": extras})
        return self.narrow(tool)


class LoadingMode(ABC):
    name: ClassVar[str]
    own_tools: ClassVar[Sequence[BaseTool]] = ()
    """The tools that this mode binds besides `search_tools`."""

    @abstractmethod
    def render(self, offer: Offer, messages: Sequence[AnyMessage], reader: Recipient) -> Rendering:
        """Build a request that shows the model the offered tools."""

    def plain(self, offer: Offer) -> list[BaseTool]:
        """Return the tools to bind in a graph that sends its messages itself."""
        return [offer.search, *offer.standing, *offer.loaded]
