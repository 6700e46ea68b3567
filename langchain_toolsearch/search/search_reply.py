"""The text with which `search_tools` answers a query."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..tools.binding import Binding
from . import prompts, search_notes
from .calls import last_ai_message
from .instructions import untold
from .offer import NOTE, definitions_in, frozen
from .outcome import SearchOutcome

Earlier = Callable[[], list[Binding]]
"""Gives the tools that the earlier searches of the same turn load."""


def reply_lines(
    outcome: SearchOutcome, messages: Sequence[Any], own: Mapping[str, str], earlier: Earlier
) -> list[str]:
    """Describe a search's outcome. `own` has the descriptions of the agent's other tools."""
    tools, query, server, found = outcome.tools, outcome.query, outcome.server, outcome.found
    lines = search_notes.outages(tools, query, server, found)
    if ready := search_notes.own_matches(query, tools, own):
        lines.append(prompts.say(prompts.READY, *ready))
    if absent := search_notes.absent_names(query, tools, found, ready):
        lines.append(prompts.say(prompts.NO_SUCH_NAME, *absent))
    if not found.hits and not ready and not (server and lines):
        lines.append(prompts.nothing_found(tools.search.core.strategy.hint, server))
    if outcome.loaded:
        lines += _introduced(outcome, messages, earlier)
    lines += [
        prompts.supplied(s.binding.name, s.argument, s.needed_by.name) for s in outcome.supplies
    ]
    lines += prompts.changes([each for each in outcome.loaded if tools.has_changed(each)])
    lines += _left_out(outcome)
    if found.in_other_script:
        lines.append(prompts.other_script(tools.view.catalog.language.name))
    if found.hits and found.doubtful:
        lines.append(prompts.DOUBTFUL)
    return lines + _instructions(outcome.loaded, messages, earlier)


def _introduced(outcome: SearchOutcome, messages: Sequence[Any], earlier: Earlier) -> list[str]:
    """Name the loaded tools. Their definitions are here only if no request will add them."""
    tools, loaded, reply = outcome.tools, outcome.loaded, last_ai_message(messages)
    if reply and NOTE in reply.response_metadata:
        return [prompts.say(prompts.LOADED, *(binding.name for binding in loaded))]
    if tools.search.loading != "dispatch":
        ready = [binding for binding in loaded if binding.name in tools.bindings]
        return prompts.found([binding for binding in loaded if binding not in ready], ready)
    shown = {name: text for each in messages for name, text in definitions_in(each).items()}
    shown |= {b.name: frozen(b.shown) for b in (*tools.always.values(), *earlier())}
    lines = [prompts.READY_TO_DISPATCH]
    for binding in loaded:
        text = frozen(binding.shown)
        lines.append(prompts.reminder(binding) if shown.get(binding.name) == text else text)
    return lines


def _left_out(outcome: SearchOutcome) -> list[str]:
    """Name the hits that did not fit under the limits."""
    most = outcome.tools.search.max_tokens
    left = [binding for binding in outcome.hits if binding not in outcome.loaded]
    large = [binding.name for binding in left if most and binding.tokens > most]
    groups = {
        prompts.TOO_LARGE: large,
        prompts.NO_ROOM: [binding.name for binding in left if binding.name not in large],
    }
    return [prompts.say(template, *names) for template, names in groups.items() if names]


def _instructions(
    loaded: Sequence[Binding], messages: Sequence[Any], earlier: Earlier
) -> list[str]:
    """Return the servers' instructions that neither the history nor this turn has yet."""
    texts = untold((binding.source for binding in loaded), messages)
    given = untold((binding.source for binding in earlier()), ()) if texts else ()
    return [text for text in texts if text not in given]
