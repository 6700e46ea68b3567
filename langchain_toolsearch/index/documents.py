"""`Document`: the texts of a tool that are indexed."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool

from ..text import spaced
from ..tools.binding import Binding
from ..tools.origins import Origin, instructions, origin, title, unmarked
from ..tools.schemas import SchemaLimitError, portable

ToolLike = BaseTool | Callable[..., Any]
Tools = Iterable[ToolLike] | Mapping[Any, ToolLike]
"""A list of tools, or a registry: a dict whose values are tools, and whose keys are ignored."""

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
    title: str = ""
    instructions: str = ""
    rivals: tuple[str, ...] = ()
    """Servers that would have had this name for a tool of theirs, had they listed in time."""
    is_personal: bool = False
    """True if a server lists this tool per user. Several documents may then share its name."""
    slot: int = -1
    """A small number that no other document of the index has, for indexing arrays."""
    _binding: Binding | None = None

    def bound_as(self, name: str) -> Binding:
        """Return the tool as bound under this name. The last result is cached for the next step."""
        binding = self._binding
        if binding is None or binding.name != name:
            binding = self._binding = Binding(name, self.tool)
        return binding

    @property
    def text(self) -> str:
        """The text that is embedded. It leaves out hints, which are embedded separately."""
        parameters = " ".join(
            f"{spaced(each.name)} {each.description[:_EMBEDDED_PARAMETER]}"
            for each in self.parameters
        )
        parts = [
            f"{spaced(self.origin.name)}:",
            " ".join(self.description.split())[:_EMBEDDED_DESCRIPTION],
            parameters[:_EMBEDDED_PARAMETERS],
            spaced(self.origin.server or ""),
        ]
        return " ".join(" ".join(parts).split())


def as_tool(tool: ToolLike) -> BaseTool:
    if isinstance(tool, BaseTool):
        return tool
    if isinstance(tool, str):
        raise TypeError(f"Pass the tool itself, as a BaseTool or a function, not {tool[:80]!r}.")
    if not callable(tool):
        raise TypeError(f"A tool is a BaseTool or a function, not a {type(tool).__name__}.")
    return make_tool(tool, description=None if tool.__doc__ else spaced(tool.__name__))


def is_deferred(tool: object) -> bool:
    """Return True if the tool has LangChain's mark for a tool that must be searched for."""
    return isinstance(tool, BaseTool) and (tool.extras or {}).get("defer_loading") is True


def same_tool(first: BaseTool, second: BaseTool) -> bool:
    """Return True if these are one tool, or wrappers that were made from one function."""
    return first is second or (
        any(_functions(first))
        and _functions(first) == _functions(second)
        and (origin(first), first.description) == (origin(second), second.description)
    )


def may_be_same_tool(indexed: BaseTool, other: BaseTool) -> bool:
    """Return True if `other`, which an agent was given directly, seems to be the indexed tool.

    The original of a tool in `set_server` has no server, so we compare its code or description.
    """
    if origin(other).server or not origin(indexed).server:
        return origin(indexed) == origin(other)
    is_same_code = (type(indexed), _functions(indexed)) == (type(other), _functions(other))
    is_alike = is_same_code or unmarked(indexed) == other.description
    return origin(indexed).name == origin(other).name and is_alike


def distinct_tools(tools: Tools, name_of: Callable[[BaseTool], str]) -> dict[str, BaseTool]:
    """Return the tools by name. A tool may be given twice, but two may not share a name."""
    distinct: dict[str, BaseTool] = {}
    for tool in map(as_tool, _listed(tools)):
        first = distinct.setdefault(name_of(tool), tool)
        if not same_tool(first, tool):
            raise ValueError(
                f"Two different tools are named {name_of(tool)!r}: {_describe(first)} and "
                f"{_describe(tool)}. Rename one, or add each source's tools with "
                "index.set_server(name, tools), which keeps their names apart."
            )
    return distinct


def document_of(tool: BaseTool, *hints: Sequence[str]) -> Document:
    if len(tool.description) > MAX_DESCRIPTION:
        raise ValueError(
            f"The description of tool {tool.name!r} is over {MAX_DESCRIPTION:,} characters. "
            "Shorten it."
        )
    try:
        schema = _schema_of(tool)
    except SchemaLimitError as error:
        raise ValueError(f"Tool {tool.name!r} cannot be indexed: {error}. Simplify it.") from None
    own_hints = (tool.metadata or {}).get(HINTS_KEY, ())
    return Document(
        tool=tool,
        name=tool.name,
        origin=origin(tool),
        description=tool.description,
        parameters=tuple(islice(_parameters(schema), _MAX_PARAMETERS)),
        hints=tuple(hint for given in (own_hints, *hints) for hint in _checked_hints(tool, given)),
        title=title(tool),
        instructions=instructions(tool),
    )


def _listed(tools: Any) -> Iterable[Any]:
    """Return the tools in what a caller passed, or raise an error that says what to pass."""
    if isinstance(tools, Mapping):
        if all(isinstance(each, BaseTool) or callable(each) for each in tools.values()):
            return tools.values()
        raise TypeError(
            "Each value in a dict of tools must be a BaseTool or a function. For a server's tools, "
            "call index.set_server(name, tools). For connections, use MCPServers(connections, "
            "index=index)."
        )
    if inspect.isfunction(tools) and [*inspect.signature(tools).parameters] == ["state", "runtime"]:
        raise TypeError(
            "A function of (state, runtime) cannot supply the tools. Pass all of them, and choose "
            "each user's with ToolSearch(tools, allow=...)."
        )
    if isinstance(tools, BaseTool | str) or callable(tools):
        return [tools]
    if inspect.isawaitable(tools):
        raise TypeError("The tools have not been awaited. Write `await` before the call.")
    if not isinstance(tools, Iterable):
        raise TypeError(
            f"Pass a list of tools, not a {type(tools).__name__}. A toolkit or an MCP client gives "
            "one with get_tools(). MCPServers(connections, index=index) fills an index by itself."
        )
    return tools


def _schema_of(tool: BaseTool) -> dict[str, Any]:
    """Return the schema with its references resolved, which `tool.args` leaves dangling."""
    if isinstance(tool.args_schema, dict):
        return portable(tool.args_schema)
    properties = tool.args
    model = tool.tool_call_schema if "'$ref'" in repr(properties) else None
    if not isinstance(model, type):
        return {"properties": properties}
    return portable(getattr(model, "model_json_schema", model.schema)())


def _describe(tool: BaseTool) -> str:
    server = origin(tool).server
    return f"{tool.description[:80]!r} ({f'from server {server!r}' if server else 'local'})"


def _functions(tool: BaseTool) -> tuple[object, object]:
    return getattr(tool, "func", None), getattr(tool, "coroutine", None)


def _checked_hints(tool: BaseTool, hints: object) -> tuple[str, ...]:
    if isinstance(hints, list | tuple) and all(isinstance(hint, str) for hint in hints):
        return tuple(filter(str.strip, hints))
    raise TypeError(f"The search hints of tool {tool.name!r} must be a list of strings.")


def _parameters(schema: Mapping[str, Any]) -> Iterator[Parameter]:
    """Yield the top-level parameters, and then the nested ones."""
    queue = deque([schema])
    while queue:
        for name, value in queue.popleft().get("properties", {}).items():
            forms = [value, *value.get("anyOf", ())]
            forms += [form["items"] for form in forms if isinstance(form.get("items"), dict)]
            choices = tuple(str(choice) for form in forms for choice in form.get("enum", ()))
            yield Parameter(name, value.get("description") or "", choices)
            queue.extend(forms)
