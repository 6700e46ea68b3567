"""Making text from servers and models safe to log or print."""


def printable(text: str) -> str:
    """One line with no control characters, so that it cannot drive a terminal or forge a log."""
    line = " ".join(text.split())
    return "".join(each if each.isprintable() else "\N{REPLACEMENT CHARACTER}" for each in line)
