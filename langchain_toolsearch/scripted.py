"""A stand-in for a chat model, for examples and tests that run with no key."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, SkipValidation


class Request(NamedTuple):
    """What the model was sent. Each tool has a `name`, a `description` and `parameters`."""

    messages: list[BaseMessage]
    tools: list[dict[str, Any]]

    @property
    def names(self) -> list[str]:
        return [tool["name"] for tool in self.tools]


Reply = str | ToolCall | list[ToolCall]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A scripted tool call."""
    return ToolCall(name=name, args=arguments, id=None, type="tool_call")


class ScriptedModel(BaseChatModel):
    """Gives its `replies` in order and records each request. It is not a language model.

    A reply is a text, a `call(...)`, a list of calls, or a function from the `Request` to one
    of those.
    """

    replies: SkipValidation[list[Reply | Callable[[Request], Reply]]]
    requests: SkipValidation[list[Request]] = Field(default_factory=list)

    @property
    def _llm_type(self) -> str:
        return "scripted stand-in"

    def bind_tools(
        self, tools: Sequence[Any], **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        text, calls = self._next(messages, kwargs)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text, tool_calls=calls))])

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        text, calls = self._next(messages, kwargs)
        chunks = [
            tool_call_chunk(
                name=each["name"], args=json.dumps(each["args"]), id=each["id"], index=at
            )
            for at, each in enumerate(calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk(content=text, tool_call_chunks=chunks))

    def _next(
        self, messages: list[BaseMessage], options: dict[str, Any]
    ) -> tuple[str, list[ToolCall]]:
        if len(self.requests) >= len(self.replies):
            raise RuntimeError(f"The script has only {len(self.replies)} replies. Add another.")
        reply = self.replies[len(self.requests)]
        self.requests.append(Request(messages, options.get("tools", [])))
        reply = reply(self.requests[-1]) if callable(reply) else reply
        if isinstance(reply, str):
            return reply, []
        calls = reply if isinstance(reply, list) else [reply]
        return "", [{**each, "id": each["id"] or f"call_{uuid.uuid4().hex[:8]}"} for each in calls]
