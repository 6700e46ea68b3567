"""Gives definitions as text, and takes calls through `call_tool`. It works with any model."""

from collections.abc import Mapping

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool

from ...search.history import with_text
from ...search.offer import DISPATCHER, Offer, definitions_in
from ...tools.valid_names import SEARCH_TOOL
from .append_only import AppendOnlyMode, Change


class Dispatch(AppendOnlyMode):
    name = "dispatch"
    own_tools = (DISPATCHER,)

    def plain(self, offer: Offer) -> list[BaseTool]:
        return [offer.search, DISPATCHER, *offer.standing]

    def quoted(self, message: AnyMessage) -> Mapping[str, str]:
        return definitions_in(message)

    def announce(self, messages: list[AnyMessage], change: Change, wording: str) -> str:
        at = _place_in(messages)
        text = "\n".join([wording, *change.added])
        messages[at] = with_text(messages[at], text)
        return text


def _place_in(messages: list[AnyMessage]) -> int:
    """Return the position of the last turn's search result, or else of the last message."""
    places = (at for at in reversed(range(len(messages))) if messages[at].type != "system")
    last = next(places)
    for at in range(last, -1, -1):
        if messages[at].type != "tool":
            break
        if messages[at].name == SEARCH_TOOL:
            return at
    return last
