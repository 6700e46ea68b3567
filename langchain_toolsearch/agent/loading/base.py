"""What a way of loading is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool

from ...search.offer import Offer


class Rendering(NamedTuple):
    """A request, as one model is to get it."""

    tools: list[BaseTool]
    messages: list[AnyMessage]
    note: dict[str, Any] | None = None
    """To be kept with the reply, so that this request can be repeated word for word."""


class Recipient(NamedTuple):
    """What a way needs to know of the model and the agent."""

    agent: str = ""
    """Tells apart agents that share a history."""
    checks_prefix: bool = False
    narrow: Callable[[BaseTool], BaseTool] = lambda tool: tool
    """Fits a tool's schema to the provider."""


class LoadingMode(ABC):
    name: ClassVar[str]
    own_tools: ClassVar[Sequence[BaseTool]] = ()
    """What it binds besides the search."""

    @abstractmethod
    def render(
        self, offer: Offer, messages: Sequence[AnyMessage], reader: Recipient
    ) -> Rendering: ...

    def plain(self, offer: Offer) -> list[BaseTool]:
        """The request's tools, for a graph that sends its messages itself."""
        return [offer.search, *offer.standing, *offer.loaded]
