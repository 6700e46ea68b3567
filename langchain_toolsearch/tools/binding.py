"""`Binding`: a tool under the name and with the schema that the model sees."""

import inspect
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.tools import BaseTool

from ..digests import digest
from ..text import spaced
from .arguments import as_meant, with_own_keys, with_valid_keys
from .origins import origin, unmarked
from .schemas import Schema, has_rejected_keyword, portable
from .tokens import definition, estimate_tokens
from .validation import Checker, non_finite_number


@dataclass(frozen=True, eq=False)
class Binding:
    """The user's tool, and the name under which one thread sees it."""

    name: str
    source: BaseTool
    note: str = ""
    """What the model reads after the tool's description."""

    @cached_property
    def tool(self) -> BaseTool:
        """The tool that runs: `source`, or a copy with a name and schema that providers accept."""
        changes: dict[str, Any] = {}
        if self.name != self.source.name:
            metadata = self.source.metadata or {}
            mcp = metadata.get("mcp", {}) | {"tool": {"name": origin(self.source).name}}
            changes |= {"name": self.name, "metadata": metadata | {"mcp": mcp}}
        if not self.source.description.strip():
            changes["description"] = spaced(origin(self.source).name) or self.name
        if self._has_json_schema and self.schema != self.source.args_schema:
            changes["args_schema"] = self.schema
        return self.source.model_copy(update=changes) if changes else self.source

    @cached_property
    def shown(self) -> BaseTool:
        """The tool that is bound. It keeps a Pydantic schema, unless a provider would reject it."""
        changes: dict[str, Any] = {}
        if not self._has_json_schema and (
            self.has_stand_ins or has_rejected_keyword(self.own_schema)
        ):
            changes["args_schema"] = self.schema
        if self.note:
            changes["description"] = f"{self.tool.description}\n{self.note}"
        # A provider would hide a deferred tool from the model.
        if "defer_loading" in (extras := self.tool.extras or {}):
            changes["extras"] = {key: extras[key] for key in extras if key != "defer_loading"}
        return self.tool.model_copy(update=changes) if changes else self.tool

    @property
    def schema(self) -> Schema:
        """The portable schema, with stand-ins for the keys that a provider would reject."""
        return self._sent[0]

    @property
    def has_stand_ins(self) -> bool:
        return bool(self._sent[1])

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.shown)

    @cached_property
    def digest(self) -> str:
        """A digest of the tool's origin, description and schema. Stored threads hold it."""
        facts = [self.origin, unmarked(self.source), self.own_schema]
        return digest(json.dumps(facts, sort_keys=True, default=str), 16)

    @cached_property
    def origin(self) -> list[str | None]:
        """The tool's server and original name, as a list for the graph's state."""
        return list(origin(self.source))

    def as_meant(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return as_meant(arguments, self.schema)

    def for_the_tool(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the model's arguments with each stand-in changed back to the tool's own key."""
        own: dict[str, Any] = with_own_keys(arguments, self._sent[1])
        return own

    def problem(self, arguments: dict[str, Any], *, dispatched: bool) -> str | None:
        """Say why the tool must not get these arguments. Pydantic checks its own tools further."""
        arguments = self.for_the_tool(arguments)
        if self._has_json_schema:
            # Servers often call an argument required that they can do without. Through
            # `call_tool`, though, a missing one mostly means that the schema was overlooked.
            may_lack = not dispatched and origin(self.source).server is not None
            return self._checker.problem(arguments, may_lack=may_lack)
        unknown = sorted(arguments.keys() - self._keys) if self._keys is not None else ()
        return f"it has no argument {unknown[0]!r}" if unknown else non_finite_number(arguments)

    @property
    def _has_json_schema(self) -> bool:
        return isinstance(self.source.args_schema, dict)

    @cached_property
    def own_schema(self) -> Schema:
        """The schema as its author wrote it, which an MCP tool keeps in `server_schema`."""
        schema = getattr(self.source, "server_schema", self.source.args_schema)
        return schema if isinstance(schema, dict) else definition(self.source)["parameters"]

    @cached_property
    def _sent(self) -> tuple[Schema, dict[str, str]]:
        return with_valid_keys(portable(self.own_schema))

    @cached_property
    def _checker(self) -> Checker:
        return Checker(self.own_schema)

    @cached_property
    def _keys(self) -> set[str] | None:
        """The arguments that a Pydantic tool takes, or None if it may take any. It drops others."""
        model: Any = self.source.args_schema
        if not hasattr(model, "model_fields") or model.model_config.get("extra") == "allow":
            return None
        validators = model.__pydantic_decorators__.model_validators
        function = getattr(self.source, "func", None) or getattr(self.source, "coroutine", None)
        kinds = (
            [p.kind for p in inspect.signature(function).parameters.values()] if function else []
        )
        if validators or (
            inspect.Parameter.VAR_KEYWORD in kinds and "kwargs" in model.model_fields
        ):
            return None
        aliases = {
            field.validation_alias
            for field in model.model_fields.values()
            if isinstance(field.validation_alias, str)
        }
        return {*model.model_fields, *aliases, *self.own_schema.get("properties", ())}
