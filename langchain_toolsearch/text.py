"""Names and messages as plain text."""

import re

HUMP = re.compile(r"(?<=[^\W_A-Z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])")


def spaced(name: str) -> str:
    """`getHTTPStatus` and `get_http_status` as `get http status`."""
    return " ".join(re.sub(r"[\W_]", " ", HUMP.sub(" ", name)).lower().split())


def printable(text: str) -> str:
    """One line with no control characters, so that it cannot drive a terminal or forge a log."""
    line = " ".join(text.split())
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in line)
