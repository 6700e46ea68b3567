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
from ..search.prefetch import query_to_prefetch
from ..waiting import in_thread
from .clients import NAMED, target_of
from .model_call import ModelCall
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
        request = self._request(model, prompt, input)
        call, reply = request.call, request.bound.invoke(request.messages, config)
        if call.may_have_lost_a_call(reply, request.rendering) and call.prepare_retry(reply):
            request.render()
            second = request.bound.invoke(request.messages, config)
            reply = second if call.prefers(second) else reply
        return self._update(request, reply, input)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        model, prompt = await _anow(self._model, input), await _anow(self._prompt, input)
        prepare = partial(self._request, model, prompt, input)
        query = query_to_prefetch(self.search, field_of(input, self._key) or ())
        request = await self.search.off_the_loop(prepare, prefetches=bool(query))
        call, reply = request.call, await request.bound.ainvoke(request.messages, config)
        is_lost = call.may_have_lost_a_call(reply, request.rendering)
        if is_lost and await in_thread(lambda: call.prepare_retry(reply)):
            await in_thread(request.render)
            second = await request.bound.ainvoke(request.messages, config)
            reply = second if call.prefers(second) else reply
        return self._update(request, reply, input)

    def _request(self, model: Any, prompt: Any, state: Any) -> "_NodeRequest":
        if (given := field_of(state, self._key)) is None:
            raise ValueError(f"The state has no {self._key!r} key. Set messages_key= to yours.")
        history: list[Any] = convert_to_messages(given)
        call = ModelCall(self.search, state, history, get_runtime())
        return _NodeRequest(call, self._guard, _checked(model), prompt, history)

    def _update(self, request: "_NodeRequest", reply: AIMessage, state: Any) -> dict[str, Any]:
        reply = reply.model_copy(update={"name": self._author}) if self._author else reply
        loaded = request.call.tools.state
        reply = carrying(request.call.kept(reply, request.rendering), loaded, request.history)
        return {self._key: [reply], **update_to(loaded, state)}


class _NodeRequest:
    """The model with the thread's tools bound, and the messages to send it."""

    def __init__(
        self, call: ModelCall, guard: OfferGuard, model: Any, prompt: Any, history: list[Any]
    ) -> None:
        self.call, self.history, self._guard, self._model = call, history, guard, model
        self._system = (
            [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []
        )
        self.render()

    def render(self) -> None:
        """Build the request from what the call offers now."""
        target = target_of(self._model, NAMED[self.call.tools.search.loading])
        offer = self.call.offer(self._guard.shown)
        self.rendering = target.render(offer, sendable(self.history), self.history)
        self.bound: Runnable[Any, Any] = self._model.bind_tools(self.rendering.tools)
        self.messages: list[AnyMessage] = [*self._system, *self.rendering.messages]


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
