"""`ToolIndexMiddleware`: tool search as one switch for LangChain's `create_agent`.

Other middleware matches tools by name. So that a guard on `wipe` also holds for `alt_1_wipe`,
and for `wipe` inside `call_tool`, each call is stored under its tool's own name. Graph state
records which tool it meant, and the model is always shown what it wrote.
"""

import inspect
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from ..index.documents import same_tool
from ..tools.origins import origin
from ..tools.valid_names import CALL_TOOL, SEARCH_TOOL
from . import prompts
from .approval import Review, Verdict
from .calls import (
    RENAMED,
    as_the_model_calls,
    as_the_model_wrote,
    last_ai_message,
    latest_results,
)
from .search_tool import SearchTurn
from .searchable import Searchable, as_search
from .state import KEY, merge_loaded
from .thread_tools import DISPATCHER, Call, ThreadTools, placeholder, returns_directly

try:
    from langchain.agents import AgentState, create_agent
    from langchain.agents.middleware import (
        AgentMiddleware,
        ExtendedModelResponse,
        HumanInTheLoopMiddleware,
        ModelRequest,
        ModelResponse,
        hook_config,
    )
    from langchain.agents.middleware.types import PrivateStateAttr
except ModuleNotFoundError as error:
    raise ImportError(
        "ToolIndexMiddleware needs the langchain package. Install this one with its extra: "
        "langchain-toolsearch[langchain]."
    ) from error

_TURN = "tool_index_turn"
_Result = ToolMessage | Command[Any]


class _Turn(TypedDict):
    """The latest model turn."""

    others: list[str]
    shared: list[str]
    renamed: dict[str, list[Any]]
    """By call id: the stored name, the bound name, and whether it came through `call_tool`."""
    approved: list[str | None]


class _State(AgentState[Any]):
    loaded_tools: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge_loaded]]
    tool_index_turn: NotRequired[Annotated[_Turn, PrivateStateAttr]]


class ToolIndexMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gives an agent `search_tools`, and binds and runs what it finds.

    Args:
        search: A `ToolSearch`, a `ToolIndex` or a list of tools.
    """

    state_schema = _State

    def __init__(self, search: Searchable) -> None:
        self.search = as_search(search)
        self._own = [placeholder(SEARCH_TOOL, "Find and load tools.", prompts.SEARCH_SCHEMA)]
        if self.search.loading == "dispatch":
            self._own.append(DISPATCHER)
        self._guarded: set[str] = set()

    @property
    def tools(self) -> Sequence[BaseTool]:  # type: ignore[override]
        self._guarded |= _names_that_siblings_guard()
        return self._own

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ExtendedModelResponse[Any]:
        request, finish = self._bind(request)
        return finish(handler(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ExtendedModelResponse[Any]:
        request, finish = self._bind(request)
        return finish(await handler(request))

    def after_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        review = self._review(state, runtime)
        return self._reviewed(state, review.run()) if review else None

    async def aafter_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        review = self._review(state, runtime)
        return self._reviewed(state, await review.arun()) if review else None

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        routed, finish = self._route(request)
        return routed if isinstance(routed, ToolMessage) else finish(handler(routed))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        routed, finish = self._route(request)
        return routed if isinstance(routed, ToolMessage) else finish(await handler(routed))

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        # `create_agent` honours return_direct only for the tools that it was built with.
        if latest_results(state["messages"]):
            _, calls = self._calls(state, runtime)
            if returns_directly(calls, state["messages"]):
                return {"jump_to": "end"}
        return None

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: Any, runtime: Runtime[Any]) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def _bind(
        self, request: ModelRequest[Any]
    ) -> tuple[ModelRequest[Any], Callable[[ModelResponse[Any]], ExtendedModelResponse[Any]]]:
        theirs = [tool for tool in request.tools if not any(tool is own for own in self._own)]
        shared = [tool.name for tool in theirs if isinstance(tool, BaseTool) and self._has(tool)]
        theirs = [tool for tool in theirs if _name_of(tool) not in shared]
        others = [_name_of(tool) for tool in theirs]
        for own in self._own:
            if own.name in others:
                raise ValueError(f"ToolIndexMiddleware needs the name {own.name}. Rename yours.")
        tools = ThreadTools(self.search, request.state, request.runtime, others, shared)
        ours = tools.bound()

        def finish(response: ModelResponse[Any]) -> ExtendedModelResponse[Any]:
            turn = _Turn(others=others, shared=shared, renamed={}, approved=[])
            message = last_ai_message(response.result)
            calls = tools.resolve(_with_distinct_ids(message.tool_calls) if message else [])
            if message and calls:
                stored = self._stored(message, calls, turn)
                result = [stored if each is message else each for each in response.result]
                response = replace(response, result=result)
            update = {_TURN: turn, KEY: tools.update(tools.called(calls))}
            return ExtendedModelResponse(response, Command(update=update))

        count = len(self._own)
        bound = [*ours[:count], *theirs, *ours[count:]]
        return request.override(tools=bound, messages=as_the_model_wrote(request.messages)), finish

    def _has(self, tool: BaseTool) -> bool:
        own = self.search.always.get(tool.name) or self.search.index.get(tool.name)
        return own is not None and same_tool(own, tool)

    def _stored(self, message: AIMessage, calls: Sequence[Call], turn: _Turn) -> AIMessage:
        """The message with each call under the name that other middleware should see."""
        stored = []
        for call in calls:
            if call.refusal and call.name not in turn["others"]:
                stored.append(as_the_model_calls(call.as_tool_call(), call.dispatched))
                continue
            name = self._own_name(call, turn)
            if name != call.name or call.dispatched:
                turn["renamed"][str(call.id)] = [name, call.name, call.dispatched]
            stored.append(ToolCall(name=name, args=call.args, id=call.id, type="tool_call"))
        metadata = dict(message.response_metadata)
        if turn["renamed"]:
            metadata[RENAMED] = {id_: names[1:] for id_, names in turn["renamed"].items()}
        return message.model_copy(update={"tool_calls": stored, "response_metadata": metadata})

    def _own_name(self, call: Call, turn: _Turn) -> str:
        names = _names_of(call)
        name = next((name for name in names if name in self._guarded), names[-1])
        # Under the name of one of the agent's own tools, a call would get that tool's injected
        # arguments. It keeps its alias, and `_is_gated` asks in place of the guard.
        static = (*turn["others"], *turn["shared"], SEARCH_TOOL, CALL_TOOL)
        return call.name if name in static else name

    def _is_gated(self, tools: ThreadTools, call: Call, stored_name: str) -> bool:
        is_guarded = call.binding is not None and not self._guarded.isdisjoint(_names_of(call))
        return (is_guarded and stored_name not in self._guarded) or tools.needs_approval(call)

    def _calls(self, state: Any, runtime: Runtime[Any]) -> tuple[ThreadTools, list[Call]]:
        turn = _turn_of(state)
        tools = ThreadTools(self.search, state, runtime, turn["others"], turn["shared"])
        message = last_ai_message(state["messages"])
        calls = message.tool_calls if message else []
        return tools, tools.resolve(_as_written(call, turn) for call in calls)

    def _review(self, state: Any, runtime: Runtime[Any]) -> Review | None:
        message = last_ai_message(state["messages"])
        turn = _turn_of(state)
        may_escape = not self._guarded.isdisjoint(turn["others"] + turn["shared"])
        if not message or not message.tool_calls or not (self.search.needs_approval or may_escape):
            return None
        tools, calls = self._calls(state, runtime)
        answered = latest_results(state["messages"])
        names = {call["id"]: call["name"] for call in message.tool_calls}
        pending = [call for call in calls if call.id not in answered]
        return Review(tools, pending, lambda call: self._is_gated(tools, call, names[call.id]))

    def _reviewed(self, state: Any, verdicts: list[Verdict]) -> dict[str, Any] | None:
        asked = [verdict for verdict in verdicts if verdict.asked]
        if not asked:
            return None
        turn = _turn_of(state).copy()
        turn["approved"] = [verdict.call.id for verdict in asked if verdict.reply is None]
        messages: list[Any] = [verdict.reply for verdict in asked if verdict.reply]
        edits = {verdict.call.id: verdict.call for verdict in asked if verdict.edited}
        if edits and (message := last_ai_message(state["messages"])):
            calls = [edits.get(c.id, c) for c in self._calls(state, get_runtime())[1]]
            turn["renamed"] = {}
            messages.insert(0, self._stored(message, calls, turn))
        return {"messages": messages, _TURN: turn}

    def _route(
        self, request: ToolCallRequest
    ) -> tuple[ToolCallRequest | ToolMessage, Callable[[_Result], _Result]]:
        """The request with its real tool or else a refusal, and what to do with the result."""
        turn = _turn_of(request.state)
        tools, calls = self._calls(request.state, get_runtime())
        # Read from the request, since other middleware may have edited the call.
        [call] = tools.resolve([_as_written(request.tool_call, turn)], siblings=calls)
        if call.is_search:
            searches = SearchTurn(tools, calls)
            return request.override(tool=searches.tool()), lambda result: _loading(result, searches)
        if call.binding:
            gated = self._is_gated(tools, call, request.tool_call["name"])
            if gated and call.id not in turn["approved"]:
                return call.answer(prompts.say(prompts.NOT_APPROVED, call.name)), _unchanged
            return request.override(tool=call.binding.tool), _unchanged
        refusal = call.answer(str(call.refusal))
        if call.name in turn["others"]:
            return request, _unchanged
        if tools.knows(call.name) or request.tool_call["name"] == CALL_TOOL or call.dispatched:
            return refusal, _unchanged
        # Later middleware may have a tool of that name. If none does, LangGraph's reply would
        # not mention the search.
        unknown = f"Error: {call.name} is not a valid tool"
        return (
            request,
            lambda result: (
                refusal
                if isinstance(result, ToolMessage) and result.text.startswith(unknown)
                else result
            ),
        )


def _turn_of(state: Any) -> _Turn:
    turn: _Turn = state.get(_TURN) or _Turn(others=[], shared=[], renamed={}, approved=[])
    return turn


def _names_of(call: Call) -> list[str]:
    """The tool's bound name, its name in the index, and last its original name."""
    source = call.binding.source if call.binding else None
    return [call.name, source.name, origin(source).name] if source else [call.name]


def _as_written(call: ToolCall, turn: _Turn) -> ToolCall:
    stored, name, dispatched = turn["renamed"].get(str(call["id"]), (None, "", False))
    return (
        as_the_model_calls({**call, "name": name}, dispatched) if stored == call["name"] else call
    )


def _with_distinct_ids(calls: Sequence[ToolCall]) -> list[ToolCall]:
    """Calls are told apart by id here, and some models repeat an id or leave it out."""
    distinct: dict[str, ToolCall] = {}
    for call in calls:
        id_ = call["id"] if call["id"] and call["id"] not in distinct else uuid.uuid4().hex
        distinct[id_] = {**call, "id": id_}
    return list(distinct.values())


def _loading(result: _Result, searches: SearchTurn) -> _Result:
    if isinstance(result, ToolMessage):
        return Command(update={"messages": [result], KEY: searches.update()})
    return replace(result, update={**(result.update or {}), KEY: searches.update()})


def _unchanged(result: _Result) -> _Result:
    return result


def _name_of(tool: BaseTool | dict[str, Any]) -> str:
    if isinstance(tool, BaseTool):
        return tool.name
    return str(tool.get("function", tool).get("name", ""))


def _names_that_siblings_guard() -> set[str]:
    """The names in the `HumanInTheLoopMiddleware` of the agent that is being built.

    A call has one name, and a guard may be on the original or on the alias. LangChain shows a
    middleware nothing of its siblings, so they are read from `create_agent`'s own argument.
    """
    code = inspect.unwrap(create_agent).__code__
    frame = inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    siblings = frame.f_locals["middleware"] if frame else ()
    guards = [each for each in siblings if isinstance(each, HumanInTheLoopMiddleware)]
    return {name for guard in guards for name in guard.interrupt_on}
