"""The error results of failed calls. Each tells the model whether the tool may have acted."""

from typing import Any

from ..tools.results import HAD_BEGUN
from . import sdk
from .elicitation.attribution import ServerCall
from .faults import sentences


def not_sent(call: ServerCall, server: str, cause: str) -> Any:
    what = "the call could not go on" if call.caller.has_begun else "the call was not sent"
    return _error(call, f"MCP server {server!r} is not available ({cause}), so {what}")


def sign_in_needed(call: ServerCall, server: str, advice: str) -> Any:
    what = "could not go on" if call.caller.has_begun else "did not run"
    return _error(call, f"MCP server {server!r} needs a sign-in, so the call {what}", advice)


def not_this_users(call: ServerCall) -> Any:
    what = "could not go on" if call.caller.has_begun else "was not sent"
    cause = f"This user does not have that tool as it was defined, so the call {what}"
    return _error(call, cause, "Search for it again")


def session_was_reset(call: ServerCall, server: str) -> Any:
    what = "could not go on" if call.caller.has_begun else "did not run"
    return _error(
        call,
        f"The session with MCP server {server!r} was reset, so the call {what}",
        "Whatever earlier calls selected, opened or began there is gone. If this call depends on "
        "any of that, set it up again first. Then repeat the call",
    )


def refused(call: ServerCall, server: str, reason: str) -> Any:
    what = "to go on with the call" if call.caller.has_begun else "the call"
    return _error(call, f"MCP server {server!r} refused {what}: {reason}")


def unsure(call: ServerCall, server: str, what_happened: str) -> Any:
    doubt = "The call may or may not have taken effect, and was not sent again"
    return _error(call, f"MCP server {server!r} {what_happened}", doubt)


def _error(call: ServerCall, *parts: str) -> Any:
    text = sentences(*parts, HAD_BEGUN if call.caller.has_begun else "")
    content = [{"type": "text", "text": f"{text}."}]
    return sdk.types.CallToolResult.model_validate({"content": content, "isError": True})
