"""Definitions come as text, and calls go through `call_tool`. Any model can be served so."""

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool

from ...search.calls import latest_results
from ...search.offer import DISPATCHER, Offer
from ...tools.valid_names import SEARCH_TOOL
from .append_only import AppendOnlyMode, Definitions


class Dispatch(AppendOnlyMode):
    name = "dispatch"
    own_tools = (DISPATCHER,)

    def plain(self, offer: Offer) -> list[BaseTool]:
        return [offer.search, DISPATCHER, *offer.standing]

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
