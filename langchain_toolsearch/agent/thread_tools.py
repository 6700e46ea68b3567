"""One thread's tools at one step: what is bound, and what a call may run."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool

from ..index.documents import Document
from ..tools.arguments import as_object, schema_problem
from ..tools.binding import Binding
from ..tools.valid_names import CALL_TOOL, SEARCH_TOOL, name_for_model
from . import prompts
from .calls import latest_results
from .options import MAX_BOUND, Options, Policy
from .state import FORMAT, Entry, read_loaded, within

MAX_TOPICS = 10


@dataclass(frozen=True)
class Call:
    """A model's call, with `call_tool` unwrapped. It is a search, has a binding, or is refused."""

    id: str | None
    name: str
    args: dict[str, Any]
    binding: Binding | None = None
    refusal: str | None = None
    dispatched: bool = False

    @property
    def is_search(self) -> bool:
        return self.name == SEARCH_TOOL and not self.refusal

    def as_tool_call(self) -> ToolCall:
        return ToolCall(name=self.name, args=self.args, id=self.id, type="tool_call")

    def answer(self, content: str, *, error: bool = True) -> ToolMessage:
        status = "error" if error else "success"
        return ToolMessage(content, tool_call_id=self.id or "", name=self.name, status=status)


class ThreadTools:
    """Built from graph state, in time that does not grow with the catalog.

    Args:
        search: The options.
        state: The graph state.
        runtime: What `allow` and `needs_approval` are given.
        others: Names of tools that the agent binds besides ours.
        shared: Names of indexed tools that the agent also has. They count as `always` tools.
    """

    def __init__(
        self,
        search: Options,
        state: object,
        runtime: Any,
        others: Sequence[str] = (),
        shared: Sequence[str] = (),
    ) -> None:
        self.search = search
        self.others = others
        self._runtime = runtime
        self._documents = search.index.catalog.by_name
        self._state = read_loaded(state)
        self._entries: dict[str, Entry] = {e["name"]: e for e in self._state.get("tools", ())}
        self._turn = 1 + max((entry["used"] for entry in self._entries.values()), default=0)
        self._stale: dict[str, str] = {}
        self._always_sources: dict[str, BaseTool] = {}
        self.always: dict[str, Binding] = {}
        self._bind_always(dict.fromkeys(shared) | search.always)
        own = 2 if search.loading == "dispatch" else 1
        free = max(MAX_BOUND - own - len(self.always) - len(others), 0)
        self.max_loaded = search.max_loaded if own == 2 else min(search.max_loaded, free)
        self.loaded = self._bind_loaded()

    def bound(self) -> list[BaseTool]:
        always = [binding.tool for binding in self.always.values()]
        description = prompts.search_description(*self.topics(), self.search.index.strategy.hint)
        search = placeholder(SEARCH_TOOL, description, prompts.SEARCH_SCHEMA)
        if self.search.loading == "dispatch":
            return [search, DISPATCHER, *always]
        return [search, *always, *(binding.tool for binding in self.loaded.values())]

    def topics(self) -> tuple[list[str], list[str]]:
        """The largest servers, then topics of local tools, that this user may see."""
        visible = (
            (topic, samples[0].origin.server is not None)
            for topic, samples in self.search.index.catalog.topics
            if any(self.allows(document.tool) for document in samples)
        )
        chosen = list(islice(visible, MAX_TOPICS))
        return (
            sorted(topic for topic, is_server in chosen if is_server),
            sorted(topic for topic, is_server in chosen if not is_server),
        )

    def allows(self, tool: BaseTool) -> bool:
        return self.search.allow is None or self._ask(self.search.allow, tool)

    def needs_approval(self, call: Call) -> bool:
        policy = self.search.needs_approval
        return bool(policy and call.binding and self._ask(policy, call.binding.source))

    def resolve(self, calls: Iterable[ToolCall], siblings: Sequence[Call] = ()) -> list[Call]:
        """Find the tool that each call of one turn meant when the model made it."""
        unwrapped = [self._unwrap(call) for call in calls]
        searching = any(call.is_search for call in [*unwrapped, *siblings])
        return [
            call if call.refusal or call.is_search else self.attach(call, searching=searching)
            for call in unwrapped
        ]

    def attach(self, call: Call, *, searching: bool = False) -> Call:
        """The call with its binding, or with the reason why it may not run."""
        binding = self.always.get(call.name) or self.loaded.get(call.name)
        if binding is None:
            reason = self._stale.get(call.name, prompts.NOT_YET if searching else prompts.UNKNOWN)
            return replace(call, binding=None, refusal=prompts.say(reason, call.name))
        if call.dispatched and (problem := schema_problem(binding.tool, call.args)):
            return replace(call, binding=None, refusal=prompts.bad_arguments(binding, problem))
        return replace(call, binding=binding, refusal=None)

    def knows(self, name: str) -> bool:
        return name in self._documents or name in self._entries or name in self._always_sources

    def binding_for(self, tool: BaseTool) -> Binding:
        """Name a tool that a search found, without taking the name of another."""
        for name, source in self._always_sources.items():
            if source is tool:
                return self._binding(name, tool)

        def taken(name: str) -> bool:
            entry = self._entries.get(name)
            held = name in self._always_sources or name in self.others
            return held or (entry is not None and entry["key"] != tool.name)

        return self._binding(name_for_model(tool.name, taken, self._documents.__contains__), tool)

    def is_always(self, binding: Binding) -> bool:
        return binding.name in self._always_sources

    def has_changed(self, binding: Binding) -> bool:
        """Whether this thread knew another tool by that name."""
        return self._stale.get(binding.name) == prompts.CHANGED

    @property
    def has_unrecorded_always(self) -> bool:
        return not self.always.keys() <= self._state.get("always", {}).keys()

    def called(self, calls: Iterable[Call]) -> list[Binding]:
        """The loaded tools among these calls."""
        names = dict.fromkeys(call.name for call in calls)
        return [self.loaded[name] for name in names if name in self.loaded]

    def update(self, used: Sequence[Binding] = ()) -> dict[str, Any]:
        """The state update that marks these tools as found or called in this turn."""
        recorded = self._state.get("always", {})
        pinned = [binding for name, binding in self.always.items() if name not in recorded]
        pinned += [binding for binding in used if self.is_always(binding)]
        return {
            "format": FORMAT,
            "max_loaded": self.max_loaded,
            "max_tokens": self.search.max_tokens,
            "always": {binding.name: binding.origin for binding in pinned},
            "tools": [
                Entry(
                    name=binding.name,
                    key=binding.source.name,
                    origin=binding.origin,
                    used=self._turn,
                    tokens=binding.tokens,
                )
                for binding in used
                if not self.is_always(binding)
            ],
        }

    def _bind_always(self, always: dict[str, BaseTool | None]) -> None:
        recorded = self._state.get("always", {})
        self._stale = dict.fromkeys(recorded, prompts.GONE)
        for key, own in always.items():
            source = own or self._indexed(key)
            if source is None:
                continue
            name = name_for_model(key, self.others.__contains__, self._documents.__contains__)
            binding = self._binding(name, source)
            self._always_sources[name] = source
            entry = self._entries.get(name)
            meant = recorded.get(name) or (entry["origin"] if entry else binding.origin)
            if self._is_current(binding, meant):
                self.always[name] = binding

    def _bind_loaded(self) -> dict[str, Binding]:
        bindings: dict[str, Binding] = {}
        for name, entry in self._entries.items():
            if name in self._always_sources or name in self.others:
                continue
            self._stale[name] = prompts.GONE
            if source := self._indexed(entry["key"]):
                binding = self._binding(name, source)
                if self._is_current(binding, entry["origin"]):
                    bindings[name] = binding
        # The limits, or a schema, may have changed since the state was written.
        sized: list[Entry] = [
            {**self._entries[name], "tokens": binding.tokens} for name, binding in bindings.items()
        ]
        kept = within(sized, self.max_loaded, self.search.max_tokens)
        return {entry["name"]: bindings[entry["name"]] for entry in kept}

    def _is_current(self, binding: Binding, meant: Sequence[str | None]) -> bool:
        if not self.allows(binding.source):
            self._stale[binding.name] = prompts.UNKNOWN
        elif binding.origin != list(meant):
            self._stale[binding.name] = prompts.CHANGED
        else:
            self._stale.pop(binding.name, None)
        return binding.name not in self._stale

    def _indexed(self, key: str) -> BaseTool | None:
        document = self._documents.get(key)
        return document.tool if document else None

    def _binding(self, name: str, tool: BaseTool) -> Binding:
        document: Document | None = self._documents.get(tool.name)
        if document is None or document.tool is not tool:
            return Binding(name, tool)
        binding = document.binding
        if binding is None or binding.name != name:
            binding = document.binding = Binding(name, tool)
        return binding

    def _unwrap(self, call: ToolCall) -> Call:
        plain = Call(call["id"], call["name"], call["args"])
        if call["name"] != CALL_TOOL or self.search.loading != "dispatch":
            return plain
        name, arguments = call["args"].get("name"), as_object(call["args"].get("arguments") or {})
        if not isinstance(name, str) or arguments is None:
            return replace(plain, refusal=prompts.BAD_DISPATCH)
        return Call(call["id"], name, arguments, dispatched=True)

    def _ask(self, policy: Policy, tool: BaseTool) -> bool:
        answer: object = policy(tool, self._runtime)
        if inspect.iscoroutine(answer):
            # A coroutine is truthy, so it would allow everything.
            answer.close()
            raise TypeError("allow and needs_approval must be plain functions, not async ones.")
        return bool(answer)


def returns_directly(calls: Sequence[Call], messages: Sequence[BaseMessage]) -> bool:
    """Whether the turn's results end the run: all come from `return_direct` tools that ran."""
    results = latest_results(messages)
    return bool(calls) and all(
        call.binding
        and call.binding.tool.return_direct
        and call.id in results
        and results[call.id].status != "error"
        for call in calls
    )


def placeholder(name: str, description: str, schema: dict[str, Any]) -> StructuredTool:
    """A tool of ours for binding. The node or the middleware supplies what it does."""

    def refuse(**_: Any) -> None:
        raise RuntimeError(
            f"{name} runs only in ToolSearchNode or behind ToolIndexMiddleware. "
            "Use ToolSearchNode in place of ToolNode."
        )

    return StructuredTool(name=name, description=description, args_schema=schema, func=refuse)


DISPATCHER = placeholder(CALL_TOOL, prompts.CALL_DESCRIPTION, prompts.CALL_SCHEMA)
