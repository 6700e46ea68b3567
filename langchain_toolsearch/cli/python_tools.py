"""Importing what `module:attribute` or `file.py:attribute` names."""

import asyncio
import inspect
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import ConfigError
from ..provider_errors import without_keys

_DOTTED = r"[^\W\d][\w-]*(?:\.[^\W\d][\w-]*)*"
_REFERENCE = re.compile(rf"(?P<module>.+\.py|{_DOTTED}):(?P<attribute>{_DOTTED})(?P<call>\(\))?")
# `C:tools.json` is a path on Windows.
_DATA_SUFFIXES = (".json", ".jsonl", ".jsonc", ".toml")


def names_python(file: str | os.PathLike[str]) -> bool:
    """Return True if FILE names an object in Python code. An existing file is always data."""
    text = os.fspath(file)
    if text.endswith(".py"):
        raise ConfigError(f"Say which variable of {text} has the tools, as in {text}:tools.")
    is_data = os.path.lexists(text) or text.lower().endswith(_DATA_SUFFIXES)
    return not is_data and bool(_REFERENCE.fullmatch(text))


def imported(reference: str) -> Any:
    """Return the named object, the result of a named `function()`, or a toolkit's tools."""
    parts = _REFERENCE.fullmatch(reference)
    assert parts
    place = parts["module"]
    _make_importable(Path.cwd())
    with _users_code(place):
        found: Any = _file_module(Path(place)) if place.endswith(".py") else _module(place)
        for name in parts["attribute"].split("."):
            found = _attribute(found, name, place)
        if parts["call"]:
            found = _result(found())
        is_toolkit = hasattr(found, "get_tools") and not isinstance(found, type)
        return _result(found.get_tools()) if is_toolkit else found


class _NotFoundError(ConfigError):
    """The reference is wrong, and the user's code is not at fault."""


@contextmanager
def _users_code(place: str) -> Iterator[None]:
    """Keep what the code prints out of a command's output, and say where it failed."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except _NotFoundError:
        raise
    except SystemExit as error:
        raise ConfigError(
            f"{place} exits when it is imported{_where(error)}. Put its script under "
            '`if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise ConfigError(f"{place} failed{_where(error)}: {without_keys(error)}") from None


def _where(error: BaseException) -> str:
    """Name the innermost line that belongs to neither Python, an installed package nor us."""
    paths = sysconfig.get_paths()
    others = (paths["stdlib"], paths["purelib"], str(Path(__file__).parents[1]), "<")
    frames = traceback.extract_tb(error.__traceback__)
    lines = [(each.filename, each.lineno) for each in frames]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno))
    own = [each for each in lines if not each[0].startswith(others)] or [
        each for each, frame in zip(lines, frames, strict=False) if frame.name == "<module>"
    ]
    return f" at {own[-1][0]}, line {own[-1][1]}" if own else ""


def _module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise _NotFoundError(
            f"There is no module {error.name!r} in this folder or among the installed packages. "
            "Run the command in the module's folder, or write path/to/file.py:attribute."
        ) from None


def _file_module(given: Path) -> ModuleType:
    """Import a file so that its own imports work, whether it is in a package or a script."""
    if not (file := given.expanduser().resolve()).is_file():
        raise _NotFoundError(f"There is no file {given}. Check the path.")
    root = next(each for each in file.parents if not (each / "__init__.py").exists())
    _make_importable(root)
    if root != file.parent:
        dotted = ".".join(file.relative_to(root).with_suffix("").parts)
        return import_module(dotted.removesuffix(".__init__"))
    # A script may have the name of a module that is in use, such as `calendar`.
    name = f"_{file.stem}_tools" if file.stem in sys.modules else file.stem
    specification = spec_from_file_location(name, file)
    assert specification and specification.loader
    module = sys.modules[name] = module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _attribute(owner: object, name: str, place: str) -> Any:
    if hasattr(owner, name):
        return getattr(owner, name)
    public = [each for each in dir(owner) if not each.startswith("_")]
    choices = ", ".join(get_close_matches(name, public) or public[:12]) or "none"
    file = getattr(owner, "__file__", None) or place
    raise _NotFoundError(f"{file} has no attribute {name!r}. Its names include: {choices}.")


def _result(value: Any) -> Any:
    async def awaited(work: Awaitable[Any]) -> Any:
        return await work

    return asyncio.run(awaited(value)) if inspect.isawaitable(value) else value
