"""Found tools join the request's tools. Any model takes that, but it ends the prompt cache."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage

from .base import Offer, Reader, Rendering, Way


class Bind(Way):
    name = "bind"
    binds_loaded = True

    def render(self, offer: Offer, messages: Sequence[AnyMessage], reader: Reader) -> Rendering:
        return Rendering([reader.narrow(tool) for tool in self.plain(offer)], list(messages))
