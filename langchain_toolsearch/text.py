"""Turning identifiers into words, and untrusted text into one safe line."""

import re

HUMP = re.compile(r"(?<=[^\W_A-Z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])")


def spaced(name: str) -> str:
    """Turn `getHTTPStatus` or `get_http_status` into `get http status`."""
    return " ".join(re.sub(r"[\W_]", " ", HUMP.sub(" ", name)).lower().split())


def printable(text: str) -> str:
    """Return one line with no control characters, which could drive a terminal or forge a log."""
    line = " ".join(text.split())
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in line)


def shortened(text: str, length: int) -> str:
    """Return the text as one line of at most this length."""
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"
