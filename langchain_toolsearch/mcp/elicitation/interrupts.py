"""A server's elicitations as graph interrupts, in the shape that `langchain.mcp` gives them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, model_validator

from ...tools.validation import Checker


class InputRequired(NamedTuple):
    """The elicitations that a server of protocol 2026-07-28 may return in place of a result."""

    requests: list[dict[str, Any]]
    state: str | None
    """The server's opaque `requestState`, which it needs back to go on."""

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Self:
        """Read the elicitations from a result in the server's own JSON."""
        asked = result["inputRequests"].items()
        requests = [
            _request(k, r["params"]) for k, r in asked if r["method"] == "elicitation/create"
        ]
        return cls(requests, result.get("requestState"))

    def as_interrupt(self, tool: str) -> dict[str, Any]:
        return {"type": "mcp_elicitation", "tool_name": tool, "requests": self.requests}


class InputResponses(NamedTuple):
    """The person's responses, with the state that the server needs to go on."""

    responses: dict[str, dict[str, Any]]
    state: str | None


class _Response(BaseModel):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | bool | int | float | list[str] | None] | None = None


def with_defaults(content: Mapping[str, Any] | None, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return a form's content, with the schema's default for each field that was left out."""
    fields = schema.get("properties")
    defaults = {
        name: field["default"]
        for name, field in (fields.items() if isinstance(fields, dict) else ())
        if isinstance(field, dict) and field.get("default") is not None
    }
    return defaults | dict(content or {})


def answer_type(interrupt: Mapping[str, Any]) -> type[BaseModel]:
    """Build the type that checks a person's answer to this interrupt."""
    schemas = {request["key"]: request.get("requested_schema") for request in interrupt["requests"]}

    class Responses(BaseModel):
        responses: dict[str, _Response]

        @model_validator(mode="after")
        def _fits(self) -> Self:
            if self.responses.keys() != schemas.keys():
                raise ValueError(f"give one response under each of these keys: {[*schemas]}")
            for key, response in self.responses.items():
                if response.action != "accept":
                    response.content = None
                elif schema := schemas[key]:
                    response.content = with_defaults(response.content, schema)
                    if problem := Checker(schema).problem(response.content, may_lack=False):
                        raise ValueError(
                            f"the content for {key!r} does not fit its schema: {problem}"
                        )
            return self

        def as_sent(self) -> dict[str, dict[str, Any]]:
            return {key: dict(response) for key, response in self.responses.items()}

    return Responses


def _request(key: str, given: Mapping[str, Any]) -> dict[str, Any]:
    request = {"key": key, "message": given["message"]}
    if given.get("mode") == "url":
        return request | {"mode": "url", "url": given["url"]}
    return request | {"mode": "form", "requested_schema": given["requestedSchema"]}
