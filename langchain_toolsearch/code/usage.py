"""Reads from a program's text how it uses its functions and their results. Nothing is run."""

import ast
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ..forks import new_lock

NOT_AWAITED = object()
"""Stands for an argument that is another call, with no `await` before it."""

_FILE_NAME = "<program>"
_LISTS = ast.List | ast.Tuple | ast.ListComp
_DICTS = ast.Dict | ast.DictComp
_MAKERS = frozenset({"dict", "list", "sorted", "defaultdict", "Counter"})
_parsing = new_lock()

# Python's parser would print a warning for each `"\d"` that a model writes.
warnings.filterwarnings("ignore", module=_FILE_NAME)


def parsed(code: str) -> list[ast.AST]:
    """Return all nodes of a program. Raises `SyntaxError` if this Python cannot parse it."""
    try:
        # In early releases of Python 3.11, two threads that parse at once can raise `SystemError`.
        with _parsing:
            return list(ast.walk(ast.parse(code, _FILE_NAME)))
    except (ValueError, RecursionError, MemoryError, SystemError) as error:
        raise SyntaxError(str(error)) from None


@dataclass
class Calls:
    """All the calls that a program makes to one function."""

    arguments: dict[str, list[object]] = field(default_factory=dict)
    """For each keyword, those of its values that the text shows."""
    may_pass_more: bool = False
    """True if `**` or another name for the function may supply other keywords."""


class Usage:
    """What one program does with the functions of these names.

    Raises `SyntaxError` if this Python cannot parse the program. The sandbox may still be able to.
    """

    def __init__(self, code: str, names: Collection[str]) -> None:
        self._nodes = parsed(code)
        self._names = names
        self._constants = self._assigned_once()
        self.calls = self._calls()
        """The calls to each function that the program mentions."""
        subscripts = [node for node in self._nodes if isinstance(node, ast.Subscript)]
        reads = [node.slice for node in subscripts if isinstance(node.ctx, ast.Load)]
        self.read_keys = _texts(reads)
        """The keys that the program reads as `value["key"]`."""
        self.written_keys = _texts(n.slice for n in subscripts if isinstance(n.ctx, ast.Store))
        """The keys that the program assigns to."""
        self.own_keys = self.read_keys & _texts({*self._nodes} - {*reads, *self._copied_keys()})
        """The keys that the program reads, and may itself have added or tested for."""
        self.has_unknown_keys = any(map(self._hides_keys, self._nodes))
        """True if the text does not show all the keys that a result is given or asked for."""

    def _assigned_once(self) -> dict[str, ast.expr]:
        """Return the value of each name that the program binds just once."""
        bound: Counter[object] = Counter()
        values = {}
        for node in self._nodes:
            match node:
                case ast.Name(name, ast.Store()) | ast.arg(name):
                    bound[name] += 1
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    values[name] = value
                case _:
                    bound[getattr(node, "asname", None) or getattr(node, "name", None)] += 1
        return {name: value for name, value in values.items() if bound[name] == 1}

    def _calls(self) -> dict[str, Calls]:
        by_callee = {node.func: node for node in self._nodes if isinstance(node, ast.Call)}
        found: dict[str, Calls] = {}
        for node in self._nodes:
            if not (isinstance(node, ast.Name) and node.id in self._names):
                continue
            calls = found.setdefault(node.id, Calls())
            calls.may_pass_more |= node not in by_callee
            for key, value in _keywords(by_callee[node]) if node in by_callee else ():
                if key is None:
                    calls.may_pass_more = True
                else:
                    calls.arguments.setdefault(key, []).extend(self._shown(value))
        return found

    def _shown(self, node: ast.expr) -> list[object]:
        """Return the argument's value in a list, if the text shows it.

        An empty list or dict stands for one whose content is computed, or may have been changed.
        """
        if isinstance(node, ast.Name):
            node = self._constants.get(node.id, node)
        elif isinstance(node, ast.List):
            with suppress(ValueError, TypeError, RecursionError):
                return [ast.literal_eval(node)]
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                return [value]
            case ast.Call(ast.Name(name)) if name in self._names:
                return [NOT_AWAITED]
        return [[]] if isinstance(node, _LISTS) else [{}] if isinstance(node, _DICTS) else []

    def _copied_keys(self) -> Iterator[ast.AST]:
        """Yield the first `"id"` of each `{"id": row["id"]}`, which adds no key to any result."""
        for node in self._nodes:
            if isinstance(node, ast.Dict):
                for key, value in zip(node.keys, node.values, strict=True):
                    match key, value:
                        case ast.Constant(new), ast.Subscript(_, ast.Constant(old)) if new == old:
                            yield key

    def _hides_keys(self, node: ast.AST) -> bool:
        match node:
            case ast.Subscript(_, ast.Constant() | ast.Slice() | ast.UnaryOp()):
                return False
            case (
                ast.Subscript(target)
                | ast.Attribute(target, "update")
                | ast.AugAssign(target, ast.BitOr())
                | ast.Call(ast.Attribute(target, "setdefault"), [ast.Name() | ast.JoinedStr(), *_])
            ):
                return not self._is_own(target)
            # A program that tests a result's shape also has a branch for some other shape.
            case (
                ast.Compare(ast.Constant(str()), [ast.In() | ast.NotIn()], [ast.Name() as target])
                | ast.Call(ast.Name("isinstance" | "type"), [ast.Name() as target, *_])
                | ast.BoolOp(ast.Or(), [*_, ast.Name() as target])
                | ast.IfExp(orelse=ast.Name() as target)
            ):
                return not self._is_own(target)
            case ast.Name("KeyError" | "LookupError"):
                return True
        return False

    def _is_own(self, node: ast.expr) -> bool:
        """Return True if this is surely no tool's result: a container of the program, or a type."""
        if not isinstance(node, ast.Name):
            return False
        match self._constants.get(node.id, node):
            case ast.Call(ast.Name(name)) | ast.Name(name):
                return name in _MAKERS and name not in self._names
            case value:
                return isinstance(value, _LISTS | _DICTS)


def _keywords(call: ast.Call) -> Iterator[tuple[str | None, ast.expr]]:
    """Yield a call's keywords and their values. The keyword is None where it is computed."""
    for keyword in call.keywords:
        if keyword.arg is None and isinstance(keyword.value, ast.Dict):
            for key, value in zip(keyword.value.keys, keyword.value.values, strict=True):
                yield next(iter(_texts([key])), None), value
        else:
            yield keyword.arg, keyword.value


def _texts(nodes: Iterable[object]) -> set[str]:
    return {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
