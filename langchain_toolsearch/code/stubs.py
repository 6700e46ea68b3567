"""Declares a program's functions to the type checker, and describes their results to the model."""

from collections.abc import Mapping

from langchain_core.tools import BaseTool

from ..tools.binding import Binding


def stubs_for(functions: Mapping[str, Binding]) -> str:
    """Return the stub file that declares each tool as an async function under its key."""
    lines = [f"async def {name}(**arguments: _t.Any) -> _t.Any: ..." for name in functions]
    return "\n".join(["import typing as _t", *lines])


def result_type(tool: BaseTool) -> str | None:
    """Return one line that shows the type of the tool's result, or None if it is unknown."""
    return None
