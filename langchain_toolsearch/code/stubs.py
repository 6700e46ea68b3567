"""Declares a program's functions to the sandbox's type checker.

The checker should stop a typo, and never a program that would work. Faithful types fail at that:
the checker takes each value of `{"id": 1, "name": "a"}` for `int | str`, and lets no key be added
to a `TypedDict`. So the stubs are written for one program, and are strict only where its text shows
a mistake. Every call's arguments are checked again when it runs.
"""

import keyword
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from ..tools.binding import Binding
from ..tools.forms import is_of_type
from ..tools.schemas import Schema, portable
from .result_types import TYPE_NAMES, forms_of, kept_open, result_schema
from .usage import NOT_AWAITED, Calls, Usage

# The checker's message repeats a type's keys or choices, so their number and length are bounded.
_MAX_LISTED = 30
_MAX_LENGTH = 100


class _Types(NamedTuple):
    takes_any_key: bool
    result: Schema


_types: WeakKeyDictionary[Binding, _Types] = WeakKeyDictionary()


def stubs_for(functions: Mapping[str, Binding], code: str) -> str:
    """Return the declarations under which to check the program `code`.

    Each tool is an async function, named by its key. If this Python cannot parse the program, the
    stubs check only the functions' names and that they are awaited.
    """
    usage = None
    with suppress(SyntaxError):
        usage = Usage(code, functions)
    stubs = _StubFile(functions)
    if usage is None:
        for name in functions:
            stubs.add_function(name, [f"**arguments: {stubs.any}"], stubs.any)
        return stubs.text
    results = {name: _types_of(functions[name]).result for name in usage.calls}
    read = {name: set(_keys_in(result, usage.read_keys)) for name, result in results.items()}
    for name, calls in usage.calls.items():
        # Results that share a container also share a type, so each must take the other's keys.
        others = (keys for other, keys in read.items() if other != name)
        result = stubs.result(results[name], usage, set(usage.own_keys).union(*others))
        stubs.add_function(name, stubs.parameters(functions[name], calls), result)
    return stubs.text


class _StubFile:
    """A stub file that is being written. A server's text enters it only through `ascii`."""

    def __init__(self, names: Iterable[str]) -> None:
        # The file's own names have a prefix, so that a function named `list` hides nothing.
        self._own = "_"
        while any(name.startswith(self._own) for name in names):
            self._own += "x"
        self._typing, self._builtins = f"{self._own}typing", f"{self._own}builtins"
        self.any = f"{self._typing}.Any"
        self._lines = [f"import typing as {self._typing}, builtins as {self._builtins}"]
        self._numbers = count(1)

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def add_function(self, name: str, parameters: list[str], result: str) -> None:
        self._lines.append(f"async def {name}({', '.join(parameters)}) -> {result}: ...")

    def parameters(self, binding: Binding, calls: Calls) -> list[str]:
        """Declare the required arguments, and those of the program's keywords that are right."""
        properties = binding.schema["properties"]
        passed = [key for key in calls.arguments if _takes(binding, key)]
        # An unlisted keyword may be another name for a required argument.
        is_exact = not calls.may_pass_more and all(key in properties for key in passed)
        required = binding.schema.get("required", ()) if is_exact else ()
        required = [key for key in required if "default" not in properties[key]]
        declared = []
        for key in filter(_is_name, dict.fromkeys([*required, *passed])):
            is_wrong = any(_is_wrong(binding, key, each) for each in calls.arguments.get(key, ()))
            kind = self._argument(properties[key]) if is_wrong else self.any
            declared.append(f"{key}: {kind}" + ("" if key in required else " = ..."))
        is_open = calls.may_pass_more or not all(map(_is_name, passed))
        rest = "_" * (1 + max(map(len, [*required, *passed]), default=0))
        return [
            *(["*", *declared] if declared else []),
            *([f"**{rest}: {self.any}"] if is_open else []),
        ]

    def _argument(self, schema: Schema) -> str:
        options = []
        for form in forms_of(schema):
            name = TYPE_NAMES.get(form.get("type", ""))
            if (choices := form.get("enum")) and _listed(choices) == choices:
                options.append(self._literal(choices))
            elif name == "list":
                options.append(f"{self._builtins}.list[{self._argument(form['items'])}]")
            else:
                options.append(
                    {None: self.any, "None": "None"}.get(name, f"{self._builtins}.{name}")
                )
        return " | ".join(list(dict.fromkeys(options))[:_MAX_LISTED])

    def result(self, schema: Schema, usage: Usage, allowed: set[str | int]) -> str:
        """Declare a result as a class that allows all but a key which the result cannot have.

        `allowed` has the keys that must pass although the schema lacks them, and 0 for any index.
        """
        forms = [form for form in forms_of(schema) if form.get("type") != "null"]
        form = forms[0] if len(forms) == 1 and not usage.has_unknown_keys else {}
        index, text = f"{self._builtins}.int", f"{self._builtins}.str"
        position = f"{index} | {self._builtins}.slice"
        keys = sorted(key for key in allowed if isinstance(key, str))
        if "items" in form:
            item = self.result(form["items"], usage, allowed)
            by_key = {index: item, f"{self._builtins}.slice": f"{self._builtins}.list[{item}]"}
            by_key |= {self._literal(keys): self.any} if keys else {}
            return self.any if item == self.any else self._add_class("List", by_key, item)
        if not (properties := form.get("properties")):
            return self.any
        read = [key for key in properties if key in usage.read_keys]
        kinds = {
            key: self.result(properties[key], usage, allowed)
            for key in read
            if key not in usage.written_keys
        }
        nested = {key: kind for key, kind in kinds.items() if kind != self.any}
        by_key = {self._literal([key]): kind for key, kind in nested.items()}
        if form.get("additionalProperties"):
            by_key[text] = self.any
        elif plain := [key for key in [*_listed(properties), *read, *keys] if key not in nested]:
            by_key[self._literal(plain)] = self.any
        by_key |= {position: self.any} if 0 in allowed else {}
        return self._add_class("Dict", by_key, self.any if 0 in allowed else text)

    def _add_class(self, kind: str, by_key: dict[str, str], item: str) -> str:
        name = f"{self._own}{kind}{next(self._numbers)}"
        overload = [f"    @{self._typing}.overload"] if len(by_key) > 1 else []
        self._lines.append(f"class {name}({self.any}):")
        self._lines.append(f"    def __iter__(self) -> {self._typing}.Iterator[{item}]: ...")
        for key, value in by_key.items():
            self._lines += [*overload, f"    def __getitem__(self, key: {key}) -> {value}: ..."]
        # Without `Any`, a list of these would take no plain dict, and be no `list[dict]`.
        return f"{name} | {self.any}"

    def _literal(self, texts: Iterable[str]) -> str:
        return f"{self._typing}.Literal[{', '.join(map(ascii, dict.fromkeys(texts)))}]"


def _types_of(binding: Binding) -> _Types:
    if (types := _types.get(binding)) is None:
        takes_any_key = True
        with suppress(ValueError, RecursionError):
            schema = portable(kept_open(binding.own_schema))
            is_listed = schema["properties"] or "properties" in binding.own_schema
            takes_any_key = bool(schema.get("additionalProperties")) or not is_listed
        types = _types[binding] = _Types(takes_any_key, result_schema(binding.source))
    return types


def _takes(binding: Binding, key: str) -> bool:
    """Return True if the tool has an argument of this name, or invites any."""
    if not isinstance(binding.source.args_schema, dict):
        return binding.problem({key: None}, dispatched=False) is None
    listed = binding.schema["properties"]
    own_keys = binding.for_the_tool(dict.fromkeys(listed))
    return key in listed or key in own_keys or _types_of(binding).takes_any_key


def _is_wrong(binding: Binding, key: str, value: object) -> bool:
    """Return True if the value is of the wrong type, even after every conversion."""
    if (schema := binding.schema["properties"].get(key)) is None:
        return False
    if value is NOT_AWAITED:
        return True
    meant = binding.as_meant({key: value})
    if key not in meant or _fits(meant[key], schema):
        return False
    model: Any = binding.source.args_schema
    if isinstance(model, dict):
        return True
    # Pydantic converts more, and a validator may accept anything or miss the other arguments.
    with suppress(Exception):
        try:
            model.model_validate(meant)
        except ValidationError as error:
            return any(each["loc"][:1] == (key,) for each in error.errors())
    return False


def _fits(value: Any, schema: Schema) -> bool:
    return any(
        is_of_type(value, form.get("type"))
        and value in form.get("enum", [value])
        and (not isinstance(value, list) or all(_fits(v, form.get("items", {})) for v in value))
        for form in forms_of(schema)
    )


def _keys_in(schema: Schema, wanted: set[str]) -> Iterator[str | int]:
    """Yield those wanted keys that a result has at any depth, and 0 if they lead to a list."""
    for form in forms_of(schema):
        if "items" in form:
            yield 0
            yield from _keys_in(form["items"], wanted)
        for key in form.get("properties", {}).keys() & wanted:
            yield key
            yield from _keys_in(form["properties"][key], wanted)


def _listed(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if len(text) <= _MAX_LENGTH][:_MAX_LISTED]


def _is_name(key: str) -> bool:
    return key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
