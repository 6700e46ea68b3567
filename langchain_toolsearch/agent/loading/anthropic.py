"""Adds and removes tools with Anthropic's `tool_addition` and `tool_removal` blocks."""

import json
from typing import Any

from langchain_core.messages import AnyMessage, SystemMessage

from ...tools.schemas import portable
from .append_only import AppendOnlyMode, Change

# `cache_control` is not among these, since a request may have only four cache markers.
_EXTRAS = ("allowed_callers", "eager_input_streaming", "input_examples")


class AnthropicInline(AppendOnlyMode):
    name = "anthropic"
    removes = True

    def announce(self, messages: list[AnyMessage], change: Change, wording: str) -> None:
        blocks: list[Any] = [
            {"type": kind, "tool": {"type": "tool_reference", "name": name}}
            for kind, names in (
                ("tool_removal", change.removed),
                ("tool_addition", change.restored),
            )
            for name in names
        ]
        blocks += [
            {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": each}}
            for each in map(_definition, change.added)
        ]
        messages.append(SystemMessage(blocks))


def _definition(text: str) -> dict[str, Any]:
    """Do what `bind_tools` does to a tool, since it never sees an inline definition."""
    fields = json.loads(text)
    schema, extras = fields["parameters"], fields.get("extras", {})
    if native := extras.get("provider_tool_definition"):
        return {key: value for key, value in native.items() if key != "defer_loading"}
    if schema.keys() & {"anyOf", "oneOf", "allOf"}:
        schema = portable(schema)
    return {
        "name": fields["name"],
        "description": fields.get("description", ""),
        "input_schema": schema,
        **{key: extras[key] for key in _EXTRAS if key in extras},
    }
