"""What each provider's client can be sent: the form of results, and the dialect of schemas.

A client is known by the names of its classes, so no provider's package is imported.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.tools import BaseTool

from .dialects import for_gemini, for_strict_mode
from .result_formats import ResultFormat, fitted_after

# Each `max_bytes` leaves a fifth or more of the API's limit on a request for its text.
_TEXT = ResultFormat()
_IMAGES = ResultFormat(frozenset({"image"}), takes_blocks=True)
_GEMINI = _IMAGES._replace(media=frozenset({"image", "file", "video"}), max_bytes=16_000_000)
_ANTHROPIC = _IMAGES._replace(
    media=frozenset({"image", "file"}), is_claude=True, max_media=100, max_bytes=25_000_000
)
_BEDROCK = _ANTHROPIC._replace(needs_bytes=True, max_media=20, max_bytes=16_000_000)
_CONVERSE = _BEDROCK._replace(media=_GEMINI.media, max_files=5)

# By the name of the client's class, or of its nearest base that is listed.
_BY_CLASS = {
    "ChatAnthropic": _ANTHROPIC,
    "ChatAnthropicBedrock": _BEDROCK,
    "ChatAnthropicMantle": _BEDROCK,
    "ChatBedrock": _BEDROCK,
    "ChatBedrockConverse": _CONVERSE,
    "ChatGoogleGenerativeAI": _GEMINI,
    "ChatMistralAI": _TEXT._replace(needs_reply=True),
    "ChatOllama": _IMAGES,
}
# By the `model_provider` of a reply.
_BY_PROVIDER = {
    "anthropic": _ANTHROPIC,
    "bedrock": _BEDROCK,
    "bedrock_converse": _CONVERSE,
    "google_genai": _GEMINI,
    "ollama": _IMAGES,
}
# Many models behind these clients read only text, so images go only to those known to read them.
_HOSTS_OF_TEXT_MODELS = frozenset({"ChatBedrock", "ChatBedrockConverse", "ChatOllama"})

_CLAUDE = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b", re.IGNORECASE)
# Mistral, Mixtral, Codestral, Devstral and so on keep their rule for roles behind any client.
_MISTRAL = re.compile(r"[sx]tral", re.IGNORECASE)
_VERSION = re.compile(r"(?<!\d)(\d{1,2})(?:[-._](\d{1,2}))?(?!\d)")

Dialect = Callable[[BaseTool], BaseTool]


class Client(NamedTuple):
    """A provider's client, and the model that it would ask for."""

    classes: tuple[str, ...]
    """The names of its class and of that class's bases, the most specific first."""
    model_names: tuple[str, ...]
    profile: Mapping[str, Any]
    uses_responses_api: bool = False
    keeps_namespaces: bool = False
    """True if it sends back the namespace that OpenAI gives to each call of an added tool."""

    @property
    def checks_prefix(self) -> bool:
        """True if the model rejects its earlier thinking once the request before it has changed."""
        return any(map(_checks_prefix, self.model_names))

    @property
    def may_write_calls(self) -> bool:
        """True if it is probably an open model, whose server picks its calls out of its text.

        A call in the wrong format then stays text. LangChain has a profile of each OpenAI model.
        """
        is_unlisted = "BaseChatOpenAI" in self.classes and not self.profile
        is_open = "ChatOllama" in self.classes or is_unlisted
        return is_open and not any(map(_CLAUDE.search, self.model_names))

    @property
    def result_format(self) -> ResultFormat:
        listed = (_BY_CLASS[name] for name in self.classes if name in _BY_CLASS)
        accepted = _IMAGES if self.uses_responses_api else next(listed, _TEXT)
        if any(map(_MISTRAL.search, self.model_names)):
            accepted = accepted._replace(needs_reply=True)
        is_claude = any(map(_CLAUDE.search, self.model_names))
        is_likely = is_claude or _HOSTS_OF_TEXT_MODELS.isdisjoint(self.classes)
        reads_images = self.profile.get("image_inputs", is_likely)
        return accepted if reads_images else accepted._replace(media=frozenset())


def dialect_for(clients: Iterable[Client], *, may_be_strict: bool) -> Dialect:
    """Return the function that fits a tool's schema to all of these clients."""
    classes = {name for client in clients for name in client.classes}
    # A schema for strict mode has all of its types, so it suits Gemini too.
    if may_be_strict and "BaseChatOpenAI" in classes:
        return for_strict_mode
    return for_gemini if "ChatGoogleGenerativeAI" in classes else _unchanged


def for_author(
    result: ToolMessage, history: Sequence[AnyMessage], *, is_sent_as_is: bool
) -> ToolMessage:
    """Return `result` in a form for the client that wrote the last reply in `history`.

    A graph that uses `tools_for` sends each result as it is stored. In any other graph, a result
    keeps its blocks. It loses only the media that a known client rejects, since a supervisor may
    pass the history to that client.
    """
    if isinstance(result.content, str):
        return result
    reply = next((each.response_metadata for each in reversed(history) if each.type == "ai"), {})
    provider = reply.get("model_provider") or ""
    accepted = _BY_PROVIDER.get(provider, _TEXT)
    if provider == "openai" and reply.get("object") == "response":
        accepted = _IMAGES
    elif provider.startswith("bedrock") and not _CLAUDE.search(reply.get("model_name") or ""):
        accepted = _TEXT
    if is_sent_as_is:
        return fitted_after(history, result, accepted)
    return (
        fitted_after(history, result, accepted._replace(takes_blocks=True)) if provider else result
    )


def _unchanged(tool: BaseTool) -> BaseTool:
    return tool


@lru_cache
def _checks_prefix(name: str) -> bool:
    """Claude checks from version 5.5, and Fable and Mythos from 5.1."""
    if not (family := _CLAUDE.search(name)):
        return False
    if not (version := _VERSION.search(name, family.end())):
        # An alias, such as `claude-opus-latest`, may stand for the newest model.
        return True
    since = (5, 1) if re.search("fable|mythos", name, re.IGNORECASE) else (5, 5)
    return (int(version[1]), int(version[2] or 0)) >= since
