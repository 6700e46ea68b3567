"""One thread's tools at one step: what is bound, and what a call may run."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool

from ..code.function_names import function_name, identifiers_in
from ..code.reports import tool_note
from ..code.result_types import result_type
from ..index.catalog import Allow
from ..index.documents import Document
from ..index.user_catalog import Need
from ..tools.binding import Binding
from ..tools.valid_names import CALL_TOOL, READ_RESULT, RUN_CODE, name_for_model
from ..waiting import settled
from . import prompts
from .built_ins import is_built_in
from .calls import Call
from .loaded_state import FORMAT, READER, LoadedEntry, last_turn, merge_loaded, within
from .needs import need_to_bind
from .offer import Offer, search_tool_for
from .options import MAX_BOUND, Options, Policy

MAX_TOPICS = 10


@lru_cache(1024)
def _for_programs(binding: Binding, function: str) -> Binding:
    note = tool_note(binding.name, function, result_type(binding.source))
    return replace(binding, note=note) if note else binding


class ThreadTools:
    """The tools of one thread, read from graph state in time that does not grow with the catalog.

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
        self._look(need_to_bind(search, loaded))
        self._read(loaded)

    def _look(self, need: Need) -> None:
        self.view = self.search.view(self._runtime, need)
        self._documents = self.view.catalog.by_name

    def needing(self, need: Need) -> "ThreadTools":
        """Return the thread's tools after these servers have listed theirs for the run's user."""
        return self._looking(need) if any(need) else self

    def after_search(self) -> "ThreadTools":
        """Return the thread's tools with the listings that a search had to leave out.

        A request must be the same with a prefetch as without, or it would end the prompt cache.
        """
        return self._looking(Need()) if self.search.core.personal_servers else self

    def _looking(self, need: Need) -> "ThreadTools":
        tools = copy.copy(self)
        tools._look(need)
        tools._read(self.state)
        return tools

    def _read(self, loaded: dict[str, Any]) -> None:
        search, others, self.state = self.search, self.others, loaded
        self._entries: dict[str, LoadedEntry] = {e["name"]: e for e in self.state.get("tools", ())}
        self._refusals: dict[str, str] = {}
        self._choices: dict[str, Sequence[str]] = {}
        self._changed: set[str] = set()
        self._always_sources: dict[str, BaseTool] = {}
        self.always: dict[str, Binding] = {}
        self._bind_always(self._shared)
        if READER in loaded:
            self._bind_reader()
        self.always = {name: self._noted(binding) for name, binding in self.always.items()}
        free = max(MAX_BOUND - 1 - len(self.always) - len(others), 0)
        is_capped = search.loading != "dispatch"
        self.max_loaded = min(search.max_loaded, free) if is_capped else search.max_loaded
        self.loaded = self._bind_loaded()
        self.bindings = self.always | self.loaded

    def offer(self, shown: Callable[[Binding], BaseTool], also: Sequence[BaseTool] = ()) -> Offer:
        """Return what the next request offers. `also` are tools of the agent's own."""
        search, catalog = self.search, self.view.catalog
        wording = search.core.strategy.hint, catalog.language.name, search.description
        # The reader comes late, as a found tool does, and so must leave a request's start alone.
        late = [each for each in self.always.values() if each.source is search.reader.source]
        return Offer(
            search_tool_for(*self.topics(), *wording, bool(search.prefetch)),
            [*also, *(shown(each) for each in self.always.values() if each not in late)],
            list(map(shown, [*self.loaded.values(), *late])),
            lambda name: any(self.allows(each.tool) for each in catalog.spelled(name)[:1]),
        )

    def after(self, update: dict[str, Any]) -> "ThreadTools":
        """Return the thread's tools as they are after this state update."""
        tools = copy.copy(self)
        tools._read(merge_loaded(self.state, update))
        return tools

    def reader_name(self) -> str | None:
        """Return the name that `read_result` has or would get, or None if it would be one too many.

        It takes no name that another tool may need, since guards know that tool by its name.
        """
        search, reader, kept = self.search, self.search.reader, self.state.get(READER)
        standing = {
            name for name, tool in self._always_sources.items() if tool is not reader.source
        }
        bound = 1 + len(standing & self.always.keys()) + len(self.others)
        if bound == MAX_BOUND and search.loading != "dispatch":
            return None

        def taken(name: str) -> bool:
            is_findable = name in self._documents or name in search.deferred
            return (
                any(name in names for names in (standing, self.others, self._entries))
                or self.state.get("always", {}).get(name, reader.origin) != reader.origin
                or (is_findable and name != kept)
            )

        return name_for_model(kept or READ_RESULT, taken, self._documents.__contains__)

    def reader_update(self) -> dict[str, Any]:
        """Return the state update that gives the thread `read_result` from now on."""
        return self.update([]) | {READER: self.reader_name()}

    def topics(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the largest servers, and the topics of local tools, that this user may see."""
        topics: Iterable[tuple[str, list[Document]]] = self.view.catalog.topics
        if self.policy:
            topics = (each for each in topics if any(self.allows(d.tool) for d in each[1]))
        servers, local = list[str](), list[str]()
        for topic, samples in islice(topics, MAX_TOPICS):
            (local if samples and not samples[0].origin.server else servers).append(topic)
        return tuple(sorted(servers)), tuple(sorted(local))

    @property
    def policy(self) -> Allow | None:
        """The `allow` option, in the form that the index takes."""
        return self.allows if self.search.allow or self.search.withheld else None

    @property
    def prefetch_notes(self) -> list[str]:
        return list(self.state.get("prefetched", ()))

    def allows(self, tool: BaseTool) -> bool:
        if is_built_in(tool):
            return True
        if tool.name in self.search.withheld:
            return False
        return self.search.allow is None or all(self._ask_all("allow", self.search.allow, tool))

    def is_gated(self, tool: BaseTool) -> bool:
        policy = None if is_built_in(tool) else self.search.needs_approval
        return policy is not None and any(self._ask_all("needs_approval", policy, tool))

    @property
    def may_dispatch(self) -> bool:
        """True if `call_tool` is ours. With "auto", any model of the thread may have had it."""
        return self.search.loading != "bind" and CALL_TOOL not in self.others

    def unwrap(self, calls: Iterable[ToolCall]) -> list[Call]:
        return [Call.of(call, dispatching=self.may_dispatch) for call in calls]

    def attach(self, call: Call, *, searching: bool = False) -> Call:
        """Return the call with its binding, or with the reason why it may not run.

        `searching` says that the same turn also has a search.
        """
        if call.refusal or call.is_search:
            return call
        # A loaded tool is missing if its server was slow to list. A call is worth the wait.
        entry = self._entries.get(call.name)
        late = [name for name in self.view.unlisted if entry and name == entry["origin"][0]]
        return self.needing(Need(required=late))._attached(call, searching)

    def _attached(self, call: Call, searching: bool) -> Call:
        name, binding = call.name, self.bindings.get(call.name)
        if binding is None or name in self._changed:
            reason = self._refusals.get(name, prompts.NOT_YET if searching else prompts.UNKNOWN)
            return call.refused(reason, self._choices.get(name, ()))
        if not (offered := (self.state.get("offered") or {}).get(name)):
            return call.refused(prompts.NOT_OFFERED)
        if offered != self._digest(binding):
            is_same_tool = offered.startswith(binding.digest)
            return call.refused(prompts.OTHER_USER if is_same_tool else prompts.REDEFINED)
        arguments = binding.as_meant(call.args)
        if problem := binding.problem(arguments, dispatched=call.dispatched):
            return replace(call, refusal=prompts.bad_arguments(binding, problem))
        return replace(call, args=arguments, binding=binding)

    def knows(self, name: str) -> bool:
        """Say whether the name is of a searchable tool, or of one that this thread has had."""
        known = self._documents, self.search.deferred, self._always_sources, self._refusals
        return any(name in names for names in known)

    def binding_for(self, tool: BaseTool) -> Binding:
        """Name a tool that a search found, without taking the name of another."""
        for name, source in self._always_sources.items():
            if source is tool:
                return self._noted(self._binding(name, tool))

        def taken(name: str) -> bool:
            entry = self._entries.get(name)
            held = name in self._always_sources or name in self.others
            return held or (entry is not None and entry["key"] != tool.name)

        name = name_for_model(tool.name, taken, self._documents.__contains__)
        return self._noted(self._binding(name, tool))

    def functions(self) -> dict[str, Binding]:
        """Return the offered tools that a program can call, by their names in Python."""
        offered = self.state.get("offered") or {}
        return {
            self._function_name(name): binding
            for name, binding in self.bindings.items()
            if offered.get(name) and not is_built_in(binding.source, RUN_CODE)
        }

    def used_by(self, call: Call) -> list[Binding]:
        """Return the tool that a call names, or the tools that its program names."""
        binding = self.bindings.get(call.name)
        if not binding or not is_built_in(binding.source, RUN_CODE):
            return [binding] if binding else []
        named = set(identifiers_in(call.args.get("code")))
        return [each for function, each in self.functions().items() if function in named]

    def is_always(self, binding: Binding) -> bool:
        return binding.name in self._always_sources

    def has_changed(self, binding: Binding) -> bool:
        """Say whether this thread knew another tool by that name."""
        return binding.name in self._changed

    def as_offered(self) -> "ThreadTools":
        """Record in `state` that a request offers all of these tools, and return them."""
        offered = dict.fromkeys(self.state.get("offered") or (), "") | self.digests
        update = self.update(list(self.always.values())) | {"offered": offered}
        self.state = merge_loaded(self.state, update)
        self._changed -= self.always.keys()
        return self

    def with_use_of(self, calls: Iterable[Call]) -> dict[str, Any]:
        """Return the whole state, with the tools of these calls marked as the latest used."""
        return merge_loaded(self.state, self.update(self.called(calls)))

    def called(self, calls: Iterable[Call]) -> list[Binding]:
        """Return the loaded tools that these calls use."""
        names = dict.fromkeys(binding.name for call in calls for binding in self.used_by(call))
        return [self.loaded[name] for name in names if name in self.loaded]

    def update(self, used: Sequence[Binding], found: Sequence[Binding] = ()) -> dict[str, Any]:
        """Return the state update for the tools that a turn `used`, and that a search `found`."""
        recorded, touched = self.state.get("always", {}), [*used, *found]
        pinned = [binding for name, binding in self.always.items() if name not in recorded]
        pinned += [binding for binding in touched if self.is_always(binding)]
        touched = [binding for binding in touched if not self.is_always(binding)]
        # If these tools are already the latest used, the state need not change.
        turn = last_turn(self.state)
        latest = {name for name, entry in self._entries.items() if entry["used"] == turn}
        turn += latest != {binding.name for binding in touched}
        return {
            "format": FORMAT,
            "max_loaded": self.max_loaded,
            "max_tokens": self.search.max_tokens,
            "always": {binding.name: binding.origin for binding in pinned},
            "offered": {binding.name: self._digest(binding) for binding in found},
            "tools": [
                LoadedEntry(
                    name=binding.name,
                    key=binding.source.name,
                    origin=binding.origin,
                    used=turn,
                    tokens=binding.tokens,
                )
                for binding in touched
            ],
        }

    @property
    def digests(self) -> dict[str, str]:
        """The version of each tool that a request would offer now, by name."""
        return {name: self._digest(each) for name, each in self.bindings.items()}

    def _digest(self, binding: Binding) -> str:
        """A user's own tool is offered to that user, and must not run as whoever resumes."""
        if is_built_in(binding.source):
            # A paused call must outlast a change of our wording, or of the limits.
            return "built in"
        document = self._documents.get(binding.source.name)
        is_users = document and document.is_personal and document.origin.server
        return binding.digest + (self.view.user if is_users else "")

    def _bind_always(self, shared: Sequence[str]) -> None:
        recorded = self.state.get("always", {})
        self._refusals = {name: self._gone(meant[0]) for name, meant in recorded.items()}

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

    def _bind_reader(self) -> None:
        if name := self.reader_name():
            reader = self.search.reader
            self._always_sources[name] = reader.source
            self.always[name] = reader if name == reader.name else Binding(name, reader.source)
            self._refusals.pop(name, None)

    def _always_tools(self, shared: Sequence[str]) -> Iterable[tuple[BaseTool, Binding | None]]:
        """Yield each `always` tool, with its binding if the tool is not from the index."""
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
                self._refusals[key], self._choices[key] = prompts.HELD_BACK, choices
        yield from ((binding.source, binding) for binding in self.search.built_ins)

    def _bind_loaded(self) -> dict[str, Binding]:
        bindings: dict[str, Binding] = {}
        for name, entry in self._entries.items():
            if name in self._always_sources or name in self.others:
                continue
            if (document := self._documents.get(entry["key"])) is None:
                self._refusals[name] = self._gone(entry["origin"][0])
            elif self._is_current(binding := document.bound_as(name), entry["origin"]):
                bindings[name] = self._noted(binding)
        # The limits, or a schema, may have changed since the state was written.
        sized: list[LoadedEntry] = [
            {**self._entries[name], "tokens": binding.tokens} for name, binding in bindings.items()
        ]
        kept = within(sized, self.max_loaded, self.search.max_tokens)
        return {entry["name"]: bindings[entry["name"]] for entry in kept}

    def _gone(self, server: str | None) -> str:
        if server in self.view.signed_out:
            return prompts.SIGNED_OUT
        return prompts.OUT_OF_REACH if server in self.view.down else prompts.GONE

    def _is_current(self, binding: Binding, meant: Sequence[str | None]) -> bool:
        name = binding.name
        if not self.allows(binding.source):
            self._refusals[name] = prompts.UNKNOWN
        elif binding.origin != list(meant):
            self._refusals[name] = prompts.CHANGED
            self._changed.add(name)
        else:
            self._refusals.pop(name, None)
        return name not in self._refusals

    def _binding(self, name: str, tool: BaseTool) -> Binding:
        held = self._documents.get(tool.name)
        return held.bound_as(name) if held and held.tool is tool else Binding(name, tool)

    def _function_name(self, name: str) -> str:
        names = self._documents, self._always_sources, self.others
        return function_name(name, lambda other: any(other in each for each in names))

    def _noted(self, binding: Binding) -> Binding:
        """Add to a tool's description what the model needs to call the tool from a program."""
        if not self.search.code:
            return binding
        return _for_programs(binding, self._function_name(binding.name))

    def _ask_all(self, option: str, policy: Policy, tool: BaseTool) -> Iterable[bool]:
        faces = self.search.judged_as(tool, self.view.catalog)
        return (self._ask(option, policy, face) for face in faces)

    def _ask(self, option: str, policy: Policy, tool: BaseTool) -> bool:
        """Ask a policy once per step and tool. The tool is kept, so that no other gets its id."""
        if (key := (option, id(tool))) not in self._answers:
            self._answers[key] = tool, bool(settled(policy(tool, self._runtime), option))
        return self._answers[key][1]
