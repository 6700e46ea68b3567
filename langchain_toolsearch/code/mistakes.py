"""Finds a program's certain mistakes before it runs, and says how to mend them.

The type checker also doubts programs that work, and its idea of the sandbox is not exact. So only
some of its findings count, and the sandbox itself is asked which modules and names it has.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from ..tools.valid_names import SEARCH_TOOL
from .usage import parsed

Finding = tuple[int, str, str]
"""A line of the program, a rule of the type checker, and its message."""
Mistake = tuple[int, str]
"""A line of the program, and what is wrong there."""
Works = Callable[[str], bool]
"""Says whether the sandbox can run a statement."""

_ALWAYS_WRONG = {
    "invalid-await",
    "missing-argument",
    "too-many-positional-arguments",
    "unknown-argument",
    "unused-awaitable",
}
_WRONG_FOR_ONE_TYPE = {
    "not-iterable",
    "not-subscriptable",
    "unresolved-attribute",
    "unsupported-operator",
}
# Monty runs these, though Python allows them only in a function or on the first line.
_TOLERATED = re.compile(r"outside of an? (asynchronous )?function|__future__")
_WRONG_KEY = re.compile(r"`__getitem__` of type `(.*)` cannot be called with key of type `(.*?)`")
_KEY = re.compile(r'"(?:[^"\\]|\\.)*"')
_BUILT_IN_METHODS = {*dir(str), *dir(list), *dir(dict)}


def type_errors(findings: list[Finding], functions: Collection[str], works: Works) -> list[Mistake]:
    """Return those of the type checker's findings that are certain."""
    judged = ((line, _judged(rule, text, functions, works)) for line, rule, text in findings)
    return [(line, message) for line, message in judged if message]


def _judged(rule: str, message: str, functions: Collection[str], works: Works) -> str | None:
    name = next(iter(re.findall(r"`(\w+)`", message)), "")
    expected, _, found = message.rpartition(", found ")
    if rule == "unresolved-reference":
        return None if works(name) else _undefined(name, functions, works)
    if rule == "invalid-syntax":
        return None if _TOLERATED.search(message) else message
    if "Coroutine" in found and "Coroutine" not in expected and rule != "invalid-assignment":
        return f"{message}. A call needs `await` before it."
    if wrong_key := _WRONG_KEY.search(message):
        return _unknown_key(*wrong_key.groups())
    if rule in _ALWAYS_WRONG:
        is_tool = any(f"function `{function}`" in message for function in functions)
        return f"{message}. Pass a tool's arguments by keyword." if is_tool else message
    # The checker gives each value of {"name": "a", "size": 1} the type `str | int`, and a regular
    # expression's match the type `Match | None`. It then doubts whatever is done with them.
    is_of_one_type = not re.search(r" \| |`None`|^Module |^Operator `\W+=`", found)
    is_about_a_tool = rule == "invalid-argument-type" and name in functions
    return message if is_of_one_type and (is_about_a_tool or rule in _WRONG_FOR_ONE_TYPE) else None


def _undefined(name: str, functions: Collection[str], works: Works) -> str:
    if works(f"import {name} as _"):
        return f"Add `import {name}`."
    if name == SEARCH_TOOL:
        return f"A program cannot search. Call {SEARCH_TOOL} first, outside the program."
    listed = f"Its tools are: {', '.join(functions)}." if functions else "It has no tools yet."
    others = f"Load others with {SEARCH_TOOL}, or call them directly."
    return f"The program has no `{name}`. {listed} {others}"


def _unknown_key(signature: str, key: str) -> str | None:
    """Reword a finding about the classes that `stubs.py` declares for a tool's result."""
    wrong = key.removeprefix("Literal[").removesuffix("]")
    if re.search(r"_x*List\d|_x*Dict\d|Literal\[\"", signature):
        keys = ", ".join(dict.fromkeys(_KEY.findall(signature)))
        shape = f"has the keys {keys}" if keys else "is a list"
        return f"This part of the result {shape}, so it has no {wrong}."
    return None


def missing_features(code: str, works: Works) -> list[Mistake]:
    """Return what the program uses and the sandbox lacks, but finds only when it gets there."""
    with suppress(SyntaxError):
        nodes = parsed(code)
        return [*_missing_imports(nodes, works), *_missing_language(nodes, works)]
    return []


def _missing_imports(nodes: list[ast.AST], works: Works) -> Iterator[Mistake]:
    # A program may try an import, and do without it.
    optional = {each for node in nodes if isinstance(node, ast.Try) for each in node.body}
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    assigned |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    modules: dict[str, str] = {}
    members: list[tuple[int, str, str]] = []
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom) or node in optional:
            continue
        for alias in node.names:
            module = alias.name if isinstance(node, ast.Import) else node.module
            if module == "__future__":
                continue
            if not works(f"import {module} as _"):
                yield node.lineno, f"The sandbox has no module `{module}`. Tools need no import."
            elif isinstance(node, ast.ImportFrom):
                members.append((node.lineno, str(module), alias.name))
            elif (name := alias.asname or alias.name) not in assigned:
                modules[name] = alias.name
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(name), member) if name in modules:
                members.append((node.lineno, modules[name], member))
    for line, module, member in members:
        if member != "*" and not works(f"from {module} import {member} as _"):
            yield line, f"The sandbox has no `{module}.{member}`."


def _missing_language(nodes: list[ast.AST], works: Works) -> Iterator[Mistake]:
    methods = _BUILT_IN_METHODS - {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.keyword("return_exceptions"):
                advice = "Gather an async function that catches RuntimeError around the call."
                yield node.lineno, f"The sandbox has no `return_exceptions`. {advice}"
            case ast.keyword("key", ast.Attribute(ast.Name(), method)) | ast.Call(
                ast.Name("map" | "filter"), [ast.Attribute(ast.Name("str"), method), *_]
            ) if method in methods:
                yield node.lineno, f"The sandbox cannot pass `{method}` as a value. Use a lambda."
            case ast.ClassDef(bases=[ast.Name(base), *_]) if works(base) and base != "object":
                yield node.lineno, f"The sandbox cannot subclass `{base}`. Use `{base}` itself."
