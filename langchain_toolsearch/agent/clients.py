"""Chooses the loading mode that suits a model, and builds the request that the model is sent."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage

from ..search import prompts
from ..search.history import with_text
from ..search.offer import Offer
from ..tools.providers import Client, dialect_for
from ..tools.result_formats import ResultFormat, fitted
from .internals.chat_models import clients_of
from .loading.anthropic import AnthropicInline
from .loading.bind import Bind
from .loading.dispatch import Dispatch
from .loading.mode import LoadingMode, Recipient, Rendering
from .loading.openai import OpenAIAdditional
from .nesting import this_node

BIND, DISPATCH = Bind(), Dispatch()
NAMED: dict[str, LoadingMode | None] = {"auto": None, "bind": BIND, "dispatch": DISPATCH}

_OPENAI = OpenAIAdditional()
# For a model that can be given tools in mid-conversation, by the class of its client.
# Anthropic lists no inline tool definitions for Bedrock.
_ADDS_TOOLS_BY = {
    "ChatAnthropic": AnthropicInline(),
    "ChatAnthropicBedrock": DISPATCH,
    "ChatAnthropicMantle": DISPATCH,
}


class Target(NamedTuple):
    """What a model can be sent. A model and its fallbacks all get the same request."""

    mode: LoadingMode
    results: ResultFormat
    recipient: Recipient
    may_write_calls: bool

    def render(
        self, offer: Offer, messages: Sequence[AnyMessage], stored: Sequence[AnyMessage]
    ) -> Rendering:
        recipient = self.recipient._replace(agent=this_node(), stored=stored)
        rendering = self.mode.render(offer, fitted(messages, self.results), recipient)
        if not self.may_write_calls:
            return rendering
        return (_reminded(rendering) if offer.reminds else rendering)._replace(may_write_calls=True)


def target_of(
    model: Any,
    mode: LoadingMode | None,
    *,
    may_be_strict: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Target:
    """Describe `model`, and choose its loading mode if `mode` is None.

    `settings` are the keywords of the model call, which may name another model.
    """
    clients = list(clients_of(model, settings or {}))
    checks_prefix = any(client.checks_prefix for client in clients)
    if mode is None:
        modes = set(map(_mid_conversation_mode, clients))
        mode = (modes.pop() if len(modes) == 1 else None) or (DISPATCH if checks_prefix else BIND)
    results = reduce(ResultFormat.shared_with, (client.result_format for client in clients))
    dialect = dialect_for(clients, may_be_strict=may_be_strict)
    sends_examples = all("ChatAnthropic" in client.classes for client in clients)
    may_write_calls = all(client.may_write_calls for client in clients)
    return Target(mode, results, Recipient(checks_prefix, dialect, sends_examples), may_write_calls)


def _reminded(rendering: Rendering) -> Rendering:
    """Add the format of a call to the last message. Some chat templates reject one more message."""
    last = [with_text(each, prompts.CALL_FORMAT) for each in rendering.messages[-1:]]
    return rendering._replace(
        messages=[*rendering.messages[:-1], *last],
        appended=[*rendering.appended, prompts.CALL_FORMAT],
    )


def _mid_conversation_mode(client: Client) -> LoadingMode | None:
    if not client.profile.get("mid_conversation_tools"):
        return None
    listed = (_ADDS_TOOLS_BY[name] for name in client.classes if name in _ADDS_TOOLS_BY)
    return _OPENAI if client.keeps_namespaces else next(listed, None)
