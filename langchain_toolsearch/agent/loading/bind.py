"""Adds found tools to the request's `tools`. Every model accepts that, but it ends the cache."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage

from ...search.offer import Offer
from .mode import LoadingMode, Recipient, Rendering


class Bind(LoadingMode):
    name = "bind"

    def render(self, offer: Offer, messages: Sequence[AnyMessage], reader: Recipient) -> Rendering:
        return Rendering([reader.bound(tool) for tool in self.plain(offer)], list(messages))
