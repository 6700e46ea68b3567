"""Anthropic's inline tool changes."""

from typing import Any

from langchain_core.messages import AnyMessage, SystemMessage

from ...search.offer import thawed
from ...tools.schemas import portable
from .append_only import AppendOnlyMode, Definitions


class AnthropicInline(AppendOnlyMode):
    name = "anthropic"
    removes = True

    def announce(
        self, messages: list[AnyMessage], added: Definitions, removed: list[str], wording: str
    ) -> None:
        blocks: list[Any] = [
            {"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}}
            for name in removed
        ]
        blocks += [
            {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": each}}
            for each in map(_definition, added.values())
        ]
        messages.append(SystemMessage(blocks))


def _definition(text: str) -> dict[str, Any]:
    tool = thawed(text)
    if native := (tool.extras or {}).get("provider_tool_definition"):
        return dict(native)
    schema: Any = tool.args_schema
    # `bind_tools` would have filtered this out, but it never sees an inline definition.
    if schema.keys() & {"anyOf", "oneOf", "allOf"}:
        schema = portable(schema)
    return {"name": tool.name, "description": tool.description, "input_schema": schema}
