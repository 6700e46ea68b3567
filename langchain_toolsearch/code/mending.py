"""Mends those habits of models that have only one reading, before a program is checked."""

import ast
import re
from textwrap import dedent

from .usage import parsed


def unfenced(code: str) -> str:
    """Return a program without a Markdown fence, and without an indent of the whole."""
    fenced = re.fullmatch(r"```\w*\r?\n(.*)```", code.strip(), re.DOTALL)
    code = fenced[1] if fenced else code
    # `dedent` also changes the blank lines inside a string, so it is used only where it must be.
    return dedent(code) if re.match(r"[\r\n]*[ \t]", code) else code


def without_tool_imports(code: str) -> str:
    """Replace each `from tools import ...` by its aliases, and keep every line's number."""
    try:
        nodes = parsed(code) if "from tools import" in code else []
    except SyntaxError:
        return code
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module == "tools"]
    if not imports:
        return code
    # A node's columns count bytes.
    lines = code.encode().splitlines(keepends=True)
    for node in sorted(imports, key=lambda each: (each.lineno, each.col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        aliases = [f"{each.asname} = {each.name}; " for each in node.names if each.asname]
        nothing = "_ = (" + "\n" * (last - first) + ")"
        before, after = lines[first][: node.col_offset], lines[last][node.end_col_offset :]
        lines[first : last + 1] = [before + "".join([*aliases, nothing]).encode() + after]
    return b"".join(lines).decode()
