"""What a model's client can be sent, and so which way suits it. No client is imported."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks, ensure_config
from langchain_core.tools import BaseTool

from ..search.offer import Offer
from ..tools.dialects import strict, typed
from ..tools.results import Media, without_media
from ..tools.schemas import Schema, portable
from ..tools.tokens import definition
from .loading.anthropic import AnthropicInline
from .loading.base import LoadingMode, Recipient, Rendering
from .loading.bind import Bind
from .loading.dispatch import Dispatch
from .loading.openai import OpenAIAdditional

BIND, DISPATCH = Bind(), Dispatch()
NAMED: dict[str, LoadingMode | None] = {"auto": None, "bind": BIND, "dispatch": DISPATCH}

_ANTHROPIC, _OPENAI = AnthropicInline(), OpenAIAdditional()
_CLAUDE = re.compile(r"claude-([a-z]+)-(\d+)(?:[-.](\d{1,2})(?!\d))?")
# The first version whose thinking is bound to the request before it.
_CHECKS_SINCE = {"fable": (5, 1), "mythos": (5, 1)}
_OTHERS_CHECK_SINCE = (5, 5)
_ALL_MEDIA: frozenset[Media] = frozenset({"image", "file"})


@dataclass(frozen=True)
class Target:
    """One model, or a model and its fallbacks, which all get the same request."""

    mode: LoadingMode
    checks_prefix: bool
    media: frozenset[Media] | None
    """What a tool's result may hold besides text. None if the client is not known."""
    dialect: str | None

    def render(self, offer: Offer, messages: Sequence[AnyMessage], agent: str) -> Rendering:
        """Build the request that this model is sent. `agent` names the node that sends it."""
        if (media := self.media) is not None:
            messages = [
                without_media(m, media) if isinstance(m, ToolMessage) else m for m in messages
            ]
        recipient = Recipient(agent, self.checks_prefix, partial(_narrowed, dialect=self.dialect))
        return self.mode.render(offer, messages, recipient)


def target_of(model: Any, way: LoadingMode | None, *, may_be_strict: bool = False) -> Target:
    clients = list(_clients(model))
    checks_prefix = any(map(_checks_prefix, clients))
    if way is None:
        ways = {_inline_way(client) for client in clients}
        way = (ways.pop() if len(ways) == 1 else None) or (DISPATCH if checks_prefix else BIND)
    known = [media for media in map(_media, clients) if media is not None]
    dialect = "typed" if any(_is(each, "ChatGoogleGenerativeAI") for each in clients) else None
    if may_be_strict and any(_is(each, "BaseChatOpenAI") for each in clients):
        dialect = "strict"
    return Target(way, checks_prefix, _ALL_MEDIA.intersection(*known) if known else None, dialect)


def media_of_author(reply: AIMessage) -> frozenset[Media] | None:
    """`Target.media`, as far as a reply tells which client it came from."""
    provider = reply.response_metadata.get("model_provider")
    if provider == "openai" and reply.response_metadata.get("object") != "response":
        return frozenset()
    return frozenset({"image"}) if provider in ("openai", "ollama") else None


def _clients(model: Any) -> Iterator[Any]:
    if isinstance(model, RunnableWithFallbacks):
        for each in model.runnables:
            yield from _clients(each)
    elif isinstance(model, RunnableBinding):
        yield from _clients(model.bound)
    elif _is(model, "_ConfigurableModel"):
        yield from _clients(model._model(ensure_config()))
    else:
        yield model


def _inline_way(client: Any) -> LoadingMode | None:
    if not _profile(client).get("mid_conversation_tools"):
        return None
    if _is(client, "ChatAnthropic"):
        return _ANTHROPIC
    # The old message format loses a call's namespace, which the API wants back.
    return _OPENAI if _uses_responses(client) and client.output_version != "v0" else None


def _checks_prefix(client: Any) -> bool:
    names = (
        getattr(client, key, None) for key in ("model", "model_name", "model_id", "base_model_id")
    )
    return any(
        (int(major), int(minor or 0)) >= _CHECKS_SINCE.get(family, _OTHERS_CHECK_SINCE)
        for name in names
        if isinstance(name, str)
        for family, major, minor in _CLAUDE.findall(name.lower())
    )


def _media(client: Any) -> frozenset[Media] | None:
    profile = _profile(client)
    if profile.get("image_inputs") is False:
        return frozenset()
    if _is(client, "BaseChatOpenAI"):
        return frozenset({"image"} if _uses_responses(client) else ())
    if _is(client, "ChatAnthropic") or _is(client, "ChatGoogleGenerativeAI"):
        return _ALL_MEDIA
    if _is(client, "ChatOllama"):
        return frozenset({"image"} if profile.get("image_inputs") else ())
    return None


def _narrowed(tool: BaseTool, dialect: str | None) -> BaseTool:
    schema: Schema
    if dialect == "strict":
        schema = strict(portable(definition(tool)["parameters"]))
    elif dialect == "typed" and isinstance(tool.args_schema, dict):
        schema = typed(tool.args_schema)
    else:
        return tool
    return tool if schema == tool.args_schema else tool.model_copy(update={"args_schema": schema})


def _uses_responses(client: Any) -> bool:
    return _is(client, "BaseChatOpenAI") and bool(client._use_responses_api({"tools": [{}]}))


def _profile(client: Any) -> dict[str, Any]:
    return dict(getattr(client, "profile", None) or {})


def _is(client: Any, name: str) -> bool:
    return any(kind.__name__ == name for kind in type(client).__mro__)
