"""Asking the person at the terminal to approve calls and to answer elicitations."""

from typing import Any

from ..mcp.elicitation.interrupts import with_defaults
from ..tools.arguments import as_meant
from ..tools.schemas import portable
from ..tools.tokens import compact
from ..tools.validation import Checker
from .output import note, say


def ask(prompt: str) -> str | None:
    """Read one line, or return None at the end of the input."""
    try:
        return input(prompt).strip()
    except EOFError:
        say()
        return None


def answer_to(request: dict[str, Any]) -> dict[str, Any]:
    """Ask the person what an interrupt wants to know, and return the value to resume with."""
    if "action_requests" in request:
        return {"decisions": [_decision(action) for action in request["action_requests"]]}
    tool = request["tool_name"]
    return {"responses": {each["key"]: _response(each, tool) for each in request["requests"]}}


def _agrees(prompt: str) -> bool:
    return (ask(f"{prompt} [y/N] ") or "").lower() in ("y", "yes")


def _decision(action: dict[str, Any]) -> dict[str, str]:
    say(action["description"], label="approve", style="bold red")
    return {"type": "approve" if _agrees("Run it?") else "reject"}


def _response(elicitation: dict[str, Any], tool: str) -> dict[str, Any]:
    say(
        f"{tool}: {elicitation['message']}\n{elicitation.get('url', '')}",
        label="asks",
        style="bold red",
    )
    if elicitation["mode"] == "url":
        return {"action": "accept" if _agrees("Have you done that?") else "decline"}
    schema = elicitation["requested_schema"]
    while _agrees("Answer it?"):
        typed = {}
        for name, field in schema.get("properties", {}).items():
            say(f"{name} {compact(field)}", label="field")
            if text := ask("= "):
                typed[name] = text
        content = with_defaults(as_meant(typed, portable(schema)), schema)
        if not (problem := Checker(schema).problem(content, may_lack=False)):
            return {"action": "accept", "content": content}
        note(f"error: {problem}")
    return {"action": "decline"}
