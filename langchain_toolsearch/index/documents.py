"""A tool as text to index."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from ..text import spaced
from ..tools.binding import Binding
from ..tools.origins import Origin, origin
from ..tools.schemas import SchemaLimitError, portable

ToolLike = BaseTool | Callable[..., Any]

HINTS_KEY = "search_hints"
MAX_DESCRIPTION = 100_000

_MAX_PARAMETERS = 200
# The start of a description says what a tool is for. The rest is mostly usage notes, which
# blur the vector; keyword search still reads them.
_EMBEDDED_DESCRIPTION = 300
_EMBEDDED_PARAMETER = 60
_EMBEDDED_PARAMETERS = 250


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    description: str
    choices: tuple[str, ...]


@dataclass(eq=False, slots=True)
class Document:
    """One indexed tool. Its texts are those that the tool had when it was added."""

    tool: BaseTool
    name: str
    origin: Origin
    description: str
    parameters: tuple[Parameter, ...]
    hints: tuple[str, ...]
    slot: int = -1
    """A small number that no other document of the index has, for indexing arrays."""
    binding: Binding | None = None
    """How it was last bound, kept so that a graph step need not work that out again."""

    @property
    def text(self) -> str:
        """What is embedded."""
        parameters = " ".join(
            f"{spaced(each.name)} {each.description[:_EMBEDDED_PARAMETER]}"
            for each in self.parameters
        )
        parts = [
            f"{spaced(self.origin.name)}:",
            " ".join(self.description.split())[:_EMBEDDED_DESCRIPTION],
            *self.hints,
            parameters[:_EMBEDDED_PARAMETERS],
            spaced(self.origin.server or ""),
        ]
        return " ".join(" ".join(parts).split())


def as_tool(tool: ToolLike) -> BaseTool:
    if isinstance(tool, BaseTool):
        return tool
    if not callable(tool):
        raise TypeError(f"A tool is a BaseTool or a function, not a {type(tool).__name__}.")
    return make_tool(tool, description=None if tool.__doc__ else spaced(tool.__name__))


def same_tool(first: BaseTool, second: BaseTool) -> bool:
    """Whether these are one tool, or wrappers that were made from one function."""
    return first is second or (
        any(_functions(first))
        and _functions(first) == _functions(second)
        and (origin(first), first.description) == (origin(second), second.description)
    )


def document_of(tool: BaseTool, hints: Sequence[str] = ()) -> Document:
    if len(tool.description) > MAX_DESCRIPTION:
        raise ValueError(
            f"The description of tool {tool.name!r} is over {MAX_DESCRIPTION:,} characters. "
            "Shorten it."
        )
    try:
        schema = (
            portable(tool.args_schema)
            if isinstance(tool.args_schema, dict)
            else {"properties": tool.args}
        )
    except SchemaLimitError as error:
        raise ValueError(f"Tool {tool.name!r} cannot be indexed: {error}. Simplify it.") from None
    own_hints = (tool.metadata or {}).get(HINTS_KEY, ())
    return Document(
        tool=tool,
        name=tool.name,
        origin=origin(tool),
        description=tool.description,
        parameters=tuple(islice(_parameters(schema), _MAX_PARAMETERS)),
        hints=_checked_hints(tool, own_hints) + _checked_hints(tool, hints),
    )


def _functions(tool: BaseTool) -> tuple[object, object]:
    return getattr(tool, "func", None), getattr(tool, "coroutine", None)


def _checked_hints(tool: BaseTool, hints: object) -> tuple[str, ...]:
    if isinstance(hints, list | tuple) and all(isinstance(hint, str) for hint in hints):
        return tuple(hints)
    raise TypeError(f"The search hints of tool {tool.name!r} must be a list of strings.")


def _parameters(schema: Mapping[str, Any]) -> Iterator[Parameter]:
    """Top-level parameters first, then those nested in them."""
    queue = deque([schema])
    while queue:
        for name, value in queue.popleft().get("properties", {}).items():
            forms = [value, *value.get("anyOf", ())]
            forms += [form["items"] for form in forms if isinstance(form.get("items"), dict)]
            choices = tuple(str(choice) for form in forms for choice in form.get("enum", ()))
            yield Parameter(name, value.get("description") or "", choices)
            queue.extend(forms)
