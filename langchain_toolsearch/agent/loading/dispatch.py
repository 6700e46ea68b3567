"""Definitions come as text, and calls go through `call_tool`. Any model can be served so."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool

from ...tools.binding import Binding
from ...tools.valid_names import SEARCH_TOOL
from .. import prompts
from ..calls import latest_results
from ..placeholders import DISPATCHER
from .base import Offer
from .growing import Definitions, Growing, frozen


class Dispatch(Growing):
    name = "dispatch"
    own_tools = (DISPATCHER,)

    def plain(self, offer: Offer) -> list[BaseTool]:
        return [offer.search, DISPATCHER, *offer.standing]

    def reply(self, new: Sequence[Binding], ready: Sequence[Binding]) -> list[str]:
        """Schemas come with every reply, since a summary may have removed the last one."""
        return [prompts.READY_TO_DISPATCH, *(frozen(each.shown) for each in (*new, *ready))]

    def announce(
        self, messages: list[AnyMessage], added: Definitions, removed: list[str], wording: str
    ) -> None:
        results = list(latest_results(messages).values())
        texts = [text for text in added.values() if not any(text in each.text for each in results)]
        if not texts:
            return
        # In a tool's result where there is one, since a server's words are not the user's.
        search = next((each for each in results if each.name == SEARCH_TOOL), None)
        at = max(
            at
            for at, each in enumerate(messages)
            if (each is search if search else each.type != "system")
        )
        content, text = messages[at].content, "\n".join([wording, *texts])
        block = {"type": "text", "text": text}
        longer = f"{content}\n\n{text}" if isinstance(content, str) else [*content, block]
        messages[at] = messages[at].model_copy(update={"content": longer})
