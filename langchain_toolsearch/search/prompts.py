"""The text that we send to the model. `code/reports.py` has the text about programs."""

import re
from collections.abc import Sequence
from typing import Any

from ..text import shortened
from ..tools.binding import Binding
from ..tools.results import HAD_BEGUN
from ..tools.tokens import compact, definition
from ..tools.valid_names import CALL_TOOL, RUN_CODE, SEARCH_TOOL

_SUMMARY_LENGTH = 120
_QUOTED_LENGTH = 80
_UNLESS_ANOTHER_FITS = "Use a tool for every task. If no other tool fits, call this."

SEARCH_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "query": {"type": "string"},
        # These two accept null, or OpenAI's strict mode would make the model fill them in.
        "max_results": {"type": ["integer", "null"], "description": "Default: 5."},
        "server": {"type": ["string", "null"], "description": "Optional: only this server."},
    },
    "required": ["query"],
}
CALL_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
    "required": ["name"],
}
READ_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "description": "From the last line of the cut result."},
        "offset": {"type": ["integer", "null"], "description": "In characters. Default: 0."},
        "pattern": {
            "type": ["string", "null"],
            "description": "Optional: plain text or a regular expression. Case is ignored.",
        },
    },
    "required": ["id"],
    "additionalProperties": False,
}
CALL_DESCRIPTION = f"Run a tool that {SEARCH_TOOL} returned, with arguments that fit its schema."

EMPTY_QUERY = "The query is empty. Say what the tool should do."
DOUBTFUL = "These may not fit. If none does, search with other words, or say that you have no tool."
REPEATED = (
    "You have made this search before, and repeating it finds nothing new. Call one of your tools "
    "now, or answer the user."
)
NO_SUCH_NAME = "No tool named {names} was found."
LOADED = "Loaded. Call the one that fits: {names}."
READY = "Already loaded and ready to call: {names}."
DOWN = "This server is down now, so its tools cannot be used yet: {names}."
SOME_DOWN = "A server is down now, so some tools cannot be found yet."
SIGN_IN = "If the task needs this server, ask the user to sign in again: {names}."
SOME_SIGN_IN = "If a tool is missing, ask the user to sign in again to their servers."
NO_TOOLS = "There are no tools to list."
NO_ROOM = "No room to load {names} now. Call {search} again for one of them, alone in its turn."
TOO_LARGE = "{names} cannot be loaded: the definition is over this agent's token limit."
UNKNOWN = "No tool named {name} is loaded. Call {search} to find the right tool first."
NOT_YET = (
    "{name} was not loaded when you called it, so it did not run. "
    "If the search in this turn found it, try again now."
)
GONE = "{name} is no longer available, so it did not run. Call {search} to find another tool."
OUT_OF_REACH = "The server of {name} is down, so it did not run. Try later, or call {search}."
SIGNED_OUT = "{name} did not run. Ask the user to sign in again to its server."
CHANGED = (
    "{name} now means a different tool than before, so it did not run. "
    "Call {search} to search again."
)
MAY_HAVE_CHANGED = (
    "It is not certain which server's tool {name} meant, so it did not run. "
    "Call {search} to find the right one."
)
NOT_APPROVED = "{name} needs approval, which was not asked for, so it did not run. Call it again."
NOT_AS_APPROVED = (
    "This call of {name} is not the one that was approved, so it did not run. "
    "Call it again if it is still needed."
)
ONLY_BY_THE_MODEL = (
    "{name} may need approval, which cannot be asked for from inside another tool, so it did not "
    "run. Call it directly."
)
MISSPELT = "No tool is named {name}, so nothing ran. If you meant {choices}, use exactly that name."
NO_RESULT = (
    "The conversation moved on before this call had a result. It may or may not have taken "
    "effect, so check before you repeat it."
)
REDEFINED = (
    "The definition of {name} changed after you called it, so it did not run. "
    "Call it again if it still fits."
)
OTHER_USER = "{name} was called for another user than this run has, so it did not run."
NOT_OFFERED = "{name} was not available when you called it, so it did not run. Try again now."
HELD_BACK = (
    "{name} could mean {choices}, so it did not run. Call {search} with the one that you mean."
)
BAD_DISPATCH = (
    f"Nothing ran. {CALL_TOOL} takes only `name`, a tool's name, and `arguments`, a JSON object "
    f"with all of that tool's arguments. Call {SEARCH_TOOL} if you have no tool yet."
)
UNREADABLE = (
    "The arguments for {name} were not a whole, valid JSON object with finite numbers, so it did "
    "not run. Call it again, with shorter ones if they were cut off."
)
RESULT_EDITED = (
    "That result was edited after it was cut, so its rest cannot be read. Call its tool again, and "
    "ask for less."
)
LONG_PATTERN = "The pattern is over {most} characters. Send a shorter one."
MATCHES_ANYWHERE = "it matches the empty text"
LAST_MATCH = "[There are no more matches.]"
# This stands in the user's message, so it must leave the choice to the user's own words. A firmer
# wording made a small model run calls that it had been told only to show.
CALL_FORMAT = "If I asked you to execute a function, return the call in the required format."
READY_TO_DISPATCH = f"Ready to call with {CALL_TOOL}:"


def say(template: str, *names: str, choices: Sequence[str] = ()) -> str:
    quoted = ", ".join(shortened(name, _QUOTED_LENGTH) for name in names)
    either = " or ".join(shortened(choice, _QUOTED_LENGTH) for choice in choices)
    return template.format(name=quoted, names=quoted, search=SEARCH_TOOL, choices=either)


def search_description(
    servers: Sequence[str],
    topics: Sequence[str],
    hint: str,
    language: str | None,
    more: str | None,
    prefetches: bool,
) -> str:
    # Small models skip the search if it sounds optional, or if the topics sound complete.
    listed = "".join(
        f", {label} such as {', '.join(shortened(name, 40) for name in names)}"
        for label, names in (("from servers", servers), ("on topics", topics))
        if names
    )
    # A model that obeys "first" would search for the tool that a prefetch has just loaded.
    when = _UNLESS_ANOTHER_FITS if prefetches else "Call this first for any new task."
    opening = f"{when} It loads the tool that does it{listed}."
    return " ".join(filter(None, [opening, hint, language and f"Query in {language}.", more]))


def with_examples(description: str, extras: dict[str, Any] | None) -> str:
    """Add a tool's `input_examples` to its description, for an API that has no field for them."""
    examples = (extras or {}).get("input_examples")
    return f"{description}\nExamples of arguments: {compact(examples)}" if examples else description


def other_script(language: str | None) -> str:
    if language:
        return f"The tools are described in {language}. Search again in {language}."
    return "The tools are described in another script. Search again in their language."


def listing(servers: Sequence[str], tools: Sequence[str], most: int) -> list[str]:
    lines = [
        f"{label}: {', '.join(shortened(name, _QUOTED_LENGTH) for name in names[:most])}"
        f"{', and more' if len(names) > most else ''}."
        for label, names in (("Servers", servers), ("Tools", tools))
        if names
    ]
    return [*lines, "Nothing was loaded. Search for a task or a name."] if lines else []


def instructions(server: str, text: str) -> str:
    return f"Server {shortened(server, _QUOTED_LENGTH)} says of its own tools:\n{text}"


def nothing_found(hint: str, server: str | None) -> str:
    wider = " Or leave out `server`." if server else ""
    return f"No tool fits that query. Search again with other words. {hint}{wider}"


def unknown_server(server: str, servers: Sequence[str]) -> str:
    others = f", or use one of: {', '.join(servers)}" if servers else ""
    return f"There is no server {shortened(server, _QUOTED_LENGTH)}. Leave out `server`{others}."


def found(new: Sequence[Binding], ready: Sequence[Binding]) -> list[str]:
    """List the hits that the next request binds, with a summary of each new one."""
    lines = [f"- {binding.name}: {_summary(binding.tool.description)}" for binding in new]
    if new:
        lines.insert(0, "Loaded. Call the one that fits:")
    if ready:
        lines.append(say(READY, *(binding.name for binding in ready)))
    return lines


def supplied(supplier: str, argument: str, needed_by: str) -> str:
    argument = shortened(" ".join(argument.split()), _QUOTED_LENGTH)
    return f"{needed_by} needs {argument}. If you do not know it, {supplier} can look it up."


def reminder(binding: Binding) -> str:
    """Recall a definition that the history has, well enough to call it if a trim hides it."""
    arguments = ", ".join(binding.schema.get("properties", ()))
    return f"- {binding.name}({arguments}): as defined above."


def bad_arguments(binding: Binding, problem: str) -> str:
    schema = compact(definition(binding.shown)["parameters"])
    return f"{binding.name} did not run: {shortened(problem, 300)}. Its schema is {schema}"


def rejected(name: str, reason: str | None) -> str:
    because = f" Reason: {reason}" if reason else " Do not try it again unless the user asks."
    return f"The user rejected this call, so {name} did not run.{because}"


def changes(bindings: Sequence[Binding]) -> list[str]:
    return [
        f"Note: {binding.name} is not the tool that had this name earlier; it now comes from "
        f"{binding.origin[0] or 'this application'}."
        for binding in bindings
    ]


def _summary(description: str) -> str:
    first_line = description.strip().split("\n", 1)[0]
    return shortened(re.split(r"(?<=[.!?])\s|(?<=。)", first_line, maxsplit=1)[0], _SUMMARY_LENGTH)


def interrupted(refusal: str) -> str:
    """Reword a refusal for a call that had already started when it paused to ask the user."""
    return f"{refusal.replace('did not run', 'could not go on')} {HAD_BEGUN}."


def read_description(*, has_programs: bool) -> str:
    in_program = f" In {RUN_CODE}, with only `id`, it returns the whole result as data."
    return (
        "Read more of a result that was cut: a page from `offset`, or the matches of `pattern` "
        f"from there on, each with its offset and context.{in_program * has_programs}"
    )


def end_of_cut(limit: int, reader: str | None, id_: str, total: int, offset: int) -> str:
    """Return the last line of a cut result. `reader` says what to call to read the rest."""
    advice = f'Use {reader}(id="{id_}", offset={offset}), or add pattern="regex"'
    advice = advice if reader else "Ask for less"
    return f"\n[Cut at the limit of {limit:,} characters; the whole has {total:,}. {advice}.]"


def end_of_page(reader: str, id_: str, total: int, end: int) -> str:
    if end == total:
        return "\n[End of the result.]"
    return f'\n[The whole has {total:,} characters. Next: {reader}(id="{id_}", offset={end}).]'


def no_such_result(ids: Sequence[str]) -> str:
    others = f" The latest ids are: {', '.join(ids[-3:])}." if ids else ""
    return (
        "This conversation has no result with that id. If a summary has deleted the result, call "
        f"its tool again.{others}"
    )


def past_the_end(total: int) -> str:
    return f"The offset is past the end: the result has {total} characters."


def excerpt(match: int, start: int, text: str) -> str:
    return f"[Match at {match}, shown from {start}]\n{text}\n"


def more_matches(offset: int) -> str:
    return f"[For more matches, repeat this call with offset={offset}.]"


def no_match(offset: int) -> str:
    where = f" from offset {offset} on" if offset else ""
    return f"Nothing matches{where}. Try a shorter pattern, or leave it out to read a page."


def bad_pattern(problem: str) -> str:
    return (
        "The result does not have that text, and it cannot be used as an RE2 regular expression "
        f"({shortened(problem, 70)}). Correct it, or use a plain word."
    )
