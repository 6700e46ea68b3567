"""Lists the fields of a JSON Schema, at a bounded cost however large or circular the schema is."""

from collections import deque
from collections.abc import Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

_MAX_NODES = 400
_MAX_CHOICES = 50
_MAX_TEXT = 400


class SchemaField(NamedTuple):
    """A property. Its facts include those of its references, alternatives and array items."""

    name: str
    description: str
    owners: tuple[str, ...]
    """The names of the object that has this property: its key, its title and its definition's."""
    depth: int
    is_required: bool
    """True if the property and every object around it are required."""
    types: frozenset[str]
    choices: tuple[str, ...]
    has_properties: bool


class SchemaFields(NamedTuple):
    fields: list[SchemaField]
    is_complete: bool
    """False if the schema was too large to read to its end."""


def fields_of(schema: Mapping[str, Any]) -> SchemaFields:
    """Return the schema's properties, the outermost first."""
    reader, fields = _FormReader(schema), []
    queue = deque([("", reader.forms(schema), 0, True)])
    while queue:
        key, forms, depth, is_required = queue.popleft()
        titles = (_text(form.get(each)) for form in forms for each in ("title", "$ref"))
        owners = tuple(filter(None, [key, *(title.rpartition("/")[2] for title in titles)]))
        listed = chain.from_iterable(_part(form, "required", list) for form in forms)
        required = set(map(_text, islice(listed, _MAX_NODES)))
        for form in forms:
            for name, value in islice(_part(form, "properties", dict).items(), reader.left):
                own = reader.forms(value)
                must = is_required and name in required
                fields.append(_field(_text(name), own, owners, depth, must))
                queue.append((_text(name), own, depth + 1, must))
    return SchemaFields(fields, reader.left > 0)


class _FormReader:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._root, self.left = root, _MAX_NODES

    def forms(self, node: object) -> list[Mapping[str, Any]]:
        """Return a subschema with its references, alternatives and array items."""
        forms: list[Mapping[str, Any]] = []
        queue = deque([node])
        while queue and self.left:
            self.left -= 1
            form = queue.popleft()
            if not isinstance(form, dict) or any(form is each for each in forms):
                continue
            forms.append(form)
            for keyword in ("allOf", "anyOf", "oneOf"):
                queue.extend(_part(form, keyword, list)[: self.left])
            queue.extend(filter(None, [form.get("items"), self._target(_text(form.get("$ref")))]))
        return forms

    def _target(self, ref: str) -> object:
        target: object = self._root if ref.startswith("#") else None
        for step in ref.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return target


def _field(
    name: str, forms: list[Mapping[str, Any]], owners: tuple[str, ...], depth: int, must: bool
) -> SchemaField:
    types = (t for form in forms for t in [form.get("type"), *_part(form, "type", list)[:7]])
    choices = (
        choice
        for form in forms
        for choice in [form.get("const"), *_part(form, "enum", list)[:_MAX_CHOICES]]
    )
    return SchemaField(
        name,
        next(filter(None, (_text(form.get("description")) for form in forms)), ""),
        owners,
        depth,
        must,
        frozenset(filter(None, map(_text, types))) - {"null", "array"},
        tuple(islice(filter(None, map(_text, choices)), _MAX_CHOICES)),
        any(_part(form, "properties", dict) for form in forms),
    )


def _part(form: Mapping[str, Any], keyword: str, kind: type) -> Any:
    return value if isinstance(value := form.get(keyword), kind) else kind()


def _text(value: object) -> str:
    return value[:_MAX_TEXT] if isinstance(value, str) else ""
