"""What the model reads about programs: how to write one, and how one went."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..text import shortened
from ..tools.tokens import compact
from ..tools.valid_names import RUN_CODE, SEARCH_TOOL
from .limits import MAX_CODE, ProgramLimits
from .steps import Ending

SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"code": {"type": "string"}},
    "required": ["code"],
}
TOO_LONG = f"A program may have at most {MAX_CODE:,} characters."
NOT_AS_BEFORE = "It took another path than before its pause."
MORE_MAY_HAVE_RUN = (
    "It could not be resumed where it had paused. More calls may have run than are listed here, so "
    "check before you repeat any."
)
ONE_AT_A_TIME = "This agent runs one program in each turn. Run this one in your next turn."
EDITED = "Those are the arguments after a review."
STOPPED = "The agent's middleware stopped it."
REMOVED = "The agent's middleware removed this call, so it did not run."
HANDS_OVER = "It ran, but a program cannot hand over to another agent. Call this tool directly."

_MOST_MISTAKES = 10
_MOST_CAUGHT = 5
# Monty's words for the usual mistakes that only a run shows, and what mends each.
_ADVICE = {
    "the JSON object must be str": "A tool's result is already parsed.",
    "is not JSON serializable": "A tool's arguments must be JSON values, so use str() or list().",
}


class CallRecord(NamedTuple):
    """One call that a program made, as it was carried out."""

    name: str
    arguments: dict[str, Any]
    error: str | None
    note: str = ""
    """What a reviewer or middleware had to tell the model about the call."""


def description(limits: ProgramLimits) -> str:
    return (
        "Run a Python program that calls tools. Use it for large results or many calls: you read "
        f"only what it prints and its last expression. Load tools with {SEARCH_TOOL} first. Each "
        "is then defined as an async function with keyword arguments, which returns parsed JSON "
        f"or text, and raises RuntimeError if it fails. At most {limits.max_calls} calls; "
        "asyncio.gather runs them in parallel. It has the most common standard modules, and no "
        "files or network. No variable outlasts it. Write top-level code, with no main(), as in "
        "`data = await tool_name(id=1); print(len(data))`."
    )


def tool_note(name: str, function: str, result_type: str | None) -> str:
    """Return what a tool's description must add for programs, which is often nothing."""
    facts = [f"is named {function}"] * (function != name)
    facts += [f"returns {result_type}"] if result_type else []
    return f"In {RUN_CODE} it {' and '.join(facts)}" if facts else ""


def could_not_check(error: Exception) -> str:
    return f"The type checker could not read it ({error}). Send a shorter or simpler program."


def too_many_calls(limits: ProgramLimits) -> str:
    return (
        f"A program may make {limits.max_calls} calls. The next ones would have passed that limit, "
        "so none of them ran. Split the work among several programs."
    )


def too_much_held(limits: ProgramLimits) -> str:
    return (
        f"Its calls' arguments and results passed the limit of {limits.max_memory:,} characters. "
        "Split the work among several programs."
    )


def too_much_stored(limits: ProgramLimits) -> str:
    return (
        f"Its calls' results passed the limit of {limits.max_paused_size:,} bytes that can be "
        "stored for a pause. Ask for less, or split the work among several programs."
    )


def report(code: str, ending: Ending, printed: str, calls: Sequence[CallRecord]) -> str:
    """Return the result of `run_code`. What must survive a cut comes first."""
    lines = code.split("\n")

    def at(line: int, message: str) -> str:
        source = shortened(lines[line - 1], 200) if 0 < line <= len(lines) else ""
        where = f"Line {line}, `{source}`: " if source else ""
        return where + shortened(message, 2_000)

    if ending.mistakes:
        errors = [at(*each) for each in ending.mistakes[:_MOST_MISTAKES]]
        return "\n".join(["The program has errors, so nothing ran.", *errors])
    if ending.error:
        parts = [f"The program failed. {at(ending.line, ending.error)}"]
        parts += [advice for words, advice in _ADVICE.items() if words in ending.error]
        parts += ["These calls had been made. Do not repeat those that ran:"] if calls else []
        parts += map(_call, calls) if calls else ["It made no call."]
        return "\n".join([*parts, "It printed:", printed] if printed else parts)
    # Middleware may add the same words to every result.
    notes = {call.note: _call(call) for call in calls if call.note and call.note != EDITED}
    edits = [_call(call) for call in calls if call.note == EDITED]
    output = [*filter(None, [printed, ending.value])]
    parts = [*edits, *notes.values(), *_unreported(calls, output), *output]
    return "\n".join(parts) or "The program ended, and had no output. Print what you need to read."


def _unreported(calls: Sequence[CallRecord], output: Sequence[str]) -> list[str]:
    """Return the last failures that the program caught and kept to itself.

    One may say that a session was reset, or that a call may have taken effect.
    """
    failed = {call.error: call for call in calls if call.error}
    hidden = [
        call
        for error, call in failed.items()
        if not any(error in text or compact(error)[1:-1] in text for text in output)
    ]
    return [*map(_call, hidden[-_MOST_CAUGHT:])]


def _call(call: CallRecord) -> str:
    fate = "ran" if call.error is None else f"failed: {shortened(call.error, 160)}"
    note = f". {shortened(call.note, 600)}" if call.note else ""
    return f"- {call.name} {shortened(compact(call.arguments), 120)} {fate}{note}"
