"""One thread's tools at one step: what is bound, and what a call may run."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool

from ..index.catalog import Allow
from ..tools.binding import Binding
from ..tools.valid_names import CALL_TOOL, SEARCH_TOOL, name_for_model
from ..waiting import settled
from . import prompts
from .calls import Call
from .loaded_state import FORMAT, Entry, last_turn, merge_loaded, within
from .offer import Offer, placeholder
from .options import MAX_BOUND, Options, Policy

MAX_TOPICS = 10


class ThreadTools:
    """Built from graph state, in time that does not grow with the catalog.

    Args:
        search: The options.
        loaded: The value of `loaded_tools` in graph state.
        runtime: What `allow` and `needs_approval` are given.
        others: Names of tools that the agent binds besides ours.
        shared: Names of indexed tools that the agent also has. They count as `always` tools.
    """

    def __init__(
        self,
        search: Options,
        loaded: dict[str, Any],
        runtime: Any,
        others: Sequence[str] = (),
        shared: Sequence[str] = (),
    ) -> None:
        self.search = search
        self.others = others
        self._shared = shared
        self._runtime = runtime
        self._answers: dict[tuple[str, int], tuple[BaseTool, bool]] = {}
        self.view = search.core.view(runtime)
        self._documents = self.view.catalog.by_name
        self._read(loaded)

    def _read(self, loaded: dict[str, Any]) -> None:
        search, others, self._state = self.search, self.others, loaded
        self._entries: dict[str, Entry] = {e["name"]: e for e in self._state.get("tools", ())}
        self._turn = 1 + last_turn(loaded)
        self._refusals: dict[str, str] = {}
        self._changed: set[str] = set()
        self._always_sources: dict[str, BaseTool] = {}
        self.always: dict[str, Binding] = {}
        self._bind_always(self._shared)
        free = max(MAX_BOUND - 1 - len(self.always) - len(others), 0)
        is_capped = search.loading != "dispatch"
        self.max_loaded = min(search.max_loaded, free) if is_capped else search.max_loaded
        self.loaded = self._bind_loaded()

    def offer(self, also: Sequence[BaseTool] = ()) -> Offer:
        """What the next request offers, with these standing tools of the agent's own."""
        description = prompts.search_description(
            *self.topics(),
            self.search.core.strategy.hint,
            self.view.catalog.language.name,
            self.search.description,
        )
        return Offer(
            placeholder(SEARCH_TOOL, description, prompts.SEARCH_SCHEMA),
            [*also, *(binding.shown for binding in self.always.values())],
            [binding.shown for binding in self.loaded.values()],
            lambda name: any(
                self.allows(each.tool) for each in self.view.catalog.spelled(name)[:1]
            ),
        )

    def after(self, update: dict[str, Any]) -> "ThreadTools":
        """These tools with what a prefetch loaded."""
        tools = copy.copy(self)
        tools._read(merge_loaded(self._state, update))
        return tools

    def topics(self) -> tuple[list[str], list[str]]:
        """The largest servers, then topics of local tools, that this user may see."""
        visible = (
            (topic, samples[0].origin.server is not None)
            for topic, samples in self.view.catalog.topics
            if any(self.allows(document.tool) for document in samples)
        )
        chosen = list(islice(visible, MAX_TOPICS))
        return (
            sorted(topic for topic, is_server in chosen if is_server),
            sorted(topic for topic, is_server in chosen if not is_server),
        )

    def servers(self, allow: Allow | None = None) -> list[str]:
        return self.search.core.servers_in(self.view.catalog, allow)

    def has_server(self, server: str, allow: Allow | None = None) -> bool:
        return self.search.core.has_server(server, allow=allow, catalog=self.view.catalog)

    @property
    def policy(self) -> Allow | None:
        """`allow`, as the index takes it."""
        return self.allows if self.search.allow else None

    @property
    def prefetch_notes(self) -> list[str]:
        return list(self._state.get("prefetched", ()))

    def allows(self, tool: BaseTool) -> bool:
        return self.search.allow is None or self._ask("allow", self.search.allow, tool)

    def is_gated(self, tool: BaseTool) -> bool:
        policy = self.search.needs_approval
        return policy is not None and self._ask("needs_approval", policy, tool)

    def needs_approval(self, call: Call) -> bool:
        return call.binding is not None and self.is_gated(call.binding.source)

    def unwrap(self, calls: Iterable[ToolCall]) -> list[Call]:
        # With "auto", any model of the thread may have been given `call_tool`.
        dispatching = self.search.loading != "bind" and CALL_TOOL not in self.others
        return [Call.of(call, dispatching=dispatching) for call in calls]

    def resolve(self, calls: Sequence[Call]) -> list[Call]:
        """Find the tool that each call of one turn meant when the model made it."""
        searching = any(call.is_search for call in calls)
        return [self.attach(call, searching=searching) for call in calls]

    def attach(self, call: Call, *, searching: bool = False) -> Call:
        """The call with its binding, or with the reason why it may not run."""
        if call.refusal or call.is_search:
            return call
        name, offered = call.name, self._state.get("offered")
        binding = self.always.get(name) or self.loaded.get(name)
        if binding is None or name in self._changed:
            unknown = prompts.say(prompts.NOT_YET if searching else prompts.UNKNOWN, name)
            return replace(call, refusal=self._refusals.get(name, unknown))
        if offered is not None and offered.get(name) != self._digest(binding):
            reason = prompts.REDEFINED if name in offered else prompts.NOT_OFFERED
            if offered.get(name, "").startswith(binding.digest):
                reason = prompts.OTHER_USER
            return replace(call, refusal=prompts.say(reason, name))
        arguments = binding.as_meant(call.args)
        if problem := binding.problem(arguments, dispatched=call.dispatched):
            return replace(call, refusal=prompts.bad_arguments(binding, problem))
        return replace(call, args=arguments, binding=binding)

    def knows(self, name: str) -> bool:
        return any(
            name in names for names in (self._documents, self._always_sources, self._refusals)
        )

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
        return binding.name in self._changed

    def record(self, used: Sequence[Binding] = ()) -> dict[str, Any]:
        """The whole new state for a request: which tools, in which versions, the model may call."""
        update = self.update([*self.always.values(), *used])
        return merge_loaded(self._state, update | {"offered": self._digests()})

    def as_offered(self) -> "ThreadTools":
        """These tools as they stand once the offer is recorded."""
        tools = copy.copy(self)
        tools._state = self._state | {"offered": None}
        tools._changed = self._changed - self.always.keys()
        return tools

    def called(self, calls: Iterable[Call]) -> list[Binding]:
        """The loaded tools among these calls."""
        names = dict.fromkeys(call.name for call in calls)
        return [self.loaded[name] for name in names if name in self.loaded]

    def update(self, used: Sequence[Binding], *, searched: bool = False) -> dict[str, Any]:
        """The state update that marks these tools as found or called in this turn."""
        recorded = self._state.get("always", {})
        pinned = [binding for name, binding in self.always.items() if name not in recorded]
        pinned += [binding for binding in used if self.is_always(binding)]
        return {
            "format": FORMAT,
            "max_loaded": self.max_loaded,
            "max_tokens": self.search.max_tokens,
            "always": {binding.name: binding.origin for binding in pinned},
            # After a search, the last offer no longer says what may be called.
            "offered": None if searched else self._state.get("offered"),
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

    def _digests(self) -> dict[str, str]:
        return {name: self._digest(each) for name, each in (self.always | self.loaded).items()}

    def _digest(self, binding: Binding) -> str:
        """A user's own tool is offered to that user, and must not run as whoever resumes."""
        document = self._documents.get(binding.source.name)
        return binding.digest + (self.view.user if document and document.is_personal else "")

    def _bind_always(self, shared: Sequence[str]) -> None:
        recorded = self._state.get("always", {})
        self._refusals = {name: self._gone(name, meant[0]) for name, meant in recorded.items()}

        for source, own in self._always_tools(shared):

            def taken(name: str, source: BaseTool = source) -> bool:
                return name in self.others or self._always_sources.get(name, source) is not source

            name = name_for_model(source.name, taken, self._documents.__contains__)
            self._always_sources[name] = source
            binding = own if own and own.name == name else self._binding(name, source)
            entry = self._entries.get(name)
            meant = recorded.get(name) or (entry["origin"] if entry else binding.origin)
            # No search finds a tool outside the index, so the next request offers it as it is.
            if self._is_current(binding, meant) or (own and name in self._changed):
                self.always[name] = binding

    def _always_tools(self, shared: Sequence[str]) -> Iterable[tuple[BaseTool, Binding | None]]:
        """Each tool, and its binding if it is not from the index."""
        for key in shared:
            if not self.search.always.get(key) and (document := self._documents.get(key)):
                yield document.tool, None
        for key, own in self.search.always.items():
            if own:
                yield own.source, own
                continue
            document, choices = self.search.always_in_index(key, self.view.catalog)
            if document:
                yield document.tool, None
            elif choices and key not in self.always:
                self._refusals[key] = prompts.say(prompts.HELD_BACK, key, choices=choices)

    def _bind_loaded(self) -> dict[str, Binding]:
        bindings: dict[str, Binding] = {}
        for name, entry in self._entries.items():
            if name in self._always_sources or name in self.others:
                continue
            self._refusals[name] = self._gone(name, entry["origin"][0])
            if document := self._documents.get(entry["key"]):
                binding = document.bound_as(name)
                if self._is_current(binding, entry["origin"]):
                    bindings[name] = binding
        # The limits, or a schema, may have changed since the state was written.
        sized: list[Entry] = [
            {**self._entries[name], "tokens": binding.tokens} for name, binding in bindings.items()
        ]
        kept = within(sized, self.max_loaded, self.search.max_tokens)
        return {entry["name"]: bindings[entry["name"]] for entry in kept}

    def _gone(self, name: str, server: str | None) -> str:
        if server in self.view.signed_out:
            return prompts.say(prompts.SIGNED_OUT, name)
        return prompts.say(prompts.OUT_OF_REACH if server in self.view.down else prompts.GONE, name)

    def _is_current(self, binding: Binding, meant: Sequence[str | None]) -> bool:
        name = binding.name
        if not self.allows(binding.source):
            self._refusals[name] = prompts.say(prompts.UNKNOWN, name)
        elif binding.origin != list(meant):
            self._refusals[name] = prompts.say(prompts.CHANGED, name)
            self._changed.add(name)
        else:
            self._refusals.pop(name, None)
        return name not in self._refusals

    def _binding(self, name: str, tool: BaseTool) -> Binding:
        held = self._documents.get(tool.name)
        return held.bound_as(name) if held and held.tool is tool else Binding(name, tool)

    def _ask(self, option: str, policy: Policy, tool: BaseTool) -> bool:
        """Once a step for each tool. The tool is kept, so that no other can get its id."""
        if (key := (option, id(tool))) not in self._answers:
            self._answers[key] = tool, bool(settled(policy(tool, self._runtime), option))
        return self._answers[key][1]
