"""`SearchModelNode`: the node that calls the model, for a graph of your own."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import get_runtime

from ..search.history import sendable
from ..search.loaded_state import field_of
from .clients import NAMED, target_of
from .model_call import kept, tools_to_offer
from .nesting import carrying
from .offered_tools import OfferGuard
from .state import update_to
from .tool_search import Searchable, as_search

Model = BaseChatModel | Runnable[Any, Any] | Callable[[Any, Any], Any]
Prompt = str | SystemMessage | Callable[[Any, Any], Any] | None


class SearchModelNode(Runnable[Any, dict[str, Any]]):
    """Calls the model with the thread's tools, in the loading mode that suits that model.

    Args:
        model: A chat model that can call tools, or a function of state and runtime that gives one.
        search: A `ToolSearch`, a `ToolIndex` or a list of tools: the one that the tool node has.
        system_prompt: Put before the messages of every request. It may be such a function too.
        messages_key: Where the state holds the messages.
        author: Becomes the `name` of each reply, by which agents tell their messages apart.
    """

    def __init__(
        self,
        model: Model,
        search: Searchable,
        *,
        system_prompt: Prompt = None,
        messages_key: str = "messages",
        author: str | None = None,
    ) -> None:
        self.name = "model"
        self.search = as_search(search)
        self._model = model if _is_function(model) else _checked(model)
        self._prompt = system_prompt
        self._key = messages_key
        self._author = author
        self._guard = OfferGuard(self.search)

    def invoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        model, prompt = (_now(each, input) for each in (self._model, self._prompt))
        bound, sent, finish = self._request(model, prompt, input)
        return finish(bound.invoke(sent, config))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        model, prompt = await _anow(self._model, input), await _anow(self._prompt, input)
        request = partial(self._request, model, prompt, input)
        bound, sent, finish = await self.search.off_the_loop(request, prefetches=True)
        return finish(await bound.ainvoke(sent, config))

    def _request(
        self, model: Any, prompt: Any, state: Any
    ) -> tuple[Runnable[Any, Any], list[AnyMessage], Callable[[AIMessage], dict[str, Any]]]:
        """Return the bound model, its messages, and a function from its reply to a state update."""
        if (given := field_of(state, self._key)) is None:
            raise ValueError(f"The state has no {self._key!r} key. Set messages_key= to yours.")
        messages: list[Any] = convert_to_messages(given)
        tools = tools_to_offer(self.search, state, messages, get_runtime())
        target = target_of(_checked(model), NAMED[self.search.loading])
        rendering = target.render(tools.offer(self._guard.shown), sendable(messages), messages)
        system = [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []

        def finish(reply: AIMessage) -> dict[str, Any]:
            reply = reply.model_copy(update={"name": self._author}) if self._author else reply
            reply = carrying(kept(reply, rendering), tools.state, messages)
            return {self._key: [reply], **update_to(tools.state, state)}

        return model.bind_tools(rendering.tools), [*system, *rendering.messages], finish


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, Runnable)


def _value_of(given: Any, state: Any) -> Any:
    return given(state, get_runtime()) if _is_function(given) else given


def _now(given: Any, state: Any) -> Any:
    if inspect.iscoroutine(value := _value_of(given, state)):
        value.close()
        raise TypeError("An async model or system_prompt function needs ainvoke or astream.")
    return value


async def _anow(given: Any, state: Any) -> Any:
    value = _value_of(given, state)
    return await value if inspect.isawaitable(value) else value


def _checked(model: Any) -> Any:
    if not hasattr(model, "bind_tools"):
        raise TypeError(
            f"model must be a chat model object, not a {type(model).__name__}. "
            'Make one with init_chat_model("provider:name") or the provider\'s class.'
        )
    return model
