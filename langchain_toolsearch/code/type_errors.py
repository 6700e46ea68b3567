"""Tells the type checker's certain errors from its doubts about a program that would work."""

import re

_DIAGNOSTIC = re.compile(r"^main\.py:(\d+):\d+: \w+\[([\w-]+)\] (.*)$", re.MULTILINE)
# The checker gives each value of {"name": "a", "size": 1} the type `str | int`, and a regular
# expression's match the type `Match | None`. It then doubts whatever is done with them.
_DOUBTED_RULES = re.compile(r"no-matching-overload|possibly-.*|deprecated|redundant-cast")
_OF_A_UNION = re.compile(r" \| |`None`|None\]")
# Monty runs these, though Python allows them only in a function.
_AT_TOP_LEVEL = re.compile(r"outside of an? (asynchronous )?function")


def certain_errors(diagnostics: str) -> list[tuple[int, str]]:
    """Return the line and the message of each error that must stop the program."""
    found = _DIAGNOSTIC.findall(diagnostics)
    if not found:
        # A format that we do not know is no reason to run the program.
        return [(0, diagnostics.strip())]
    return [(int(line), message) for line, rule, message in found if _is_certain(rule, message)]


def _is_certain(rule: str, message: str) -> bool:
    if _DOUBTED_RULES.fullmatch(rule) or _AT_TOP_LEVEL.search(message):
        return False
    if rule == "invalid-key" or "Coroutine" in message:
        return True
    # An argument's own type counts, and not the type that was expected.
    return not _OF_A_UNION.search(message.rpartition(", found ")[2])
