"""A server's elicitations as graph interrupts, in the shape that `langchain.mcp` gives them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, model_validator

from ...tools.validation import Checker
from .pausing import Pausing


class Questions(NamedTuple):
    """The elicitations that a server of protocol 2026-07-28 may return in place of a result."""

    requests: list[dict[str, Any]]
    state: str | None
    """The server's note of how far it got."""

    @classmethod
    def of(cls, result: Mapping[str, Any]) -> Self:
        """Read them from a result in the server's own JSON."""
        asked = result["inputRequests"].items()
        requests = [
            _request(k, r["params"]) for k, r in asked if r["method"] == "elicitation/create"
        ]
        return cls(requests, result.get("requestState"))


class Answers(NamedTuple):
    """The person's responses, with the state that the server needs to go on."""

    responses: dict[str, dict[str, Any]]
    state: str | None


class _Response(BaseModel):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | bool | int | float | list[str] | None] | None = None


async def send_or_pause(
    send: Callable[[Answers | None], Awaitable[Any]],
    pausing: Pausing,
    key: str,
    tool: str,
    *,
    is_sync: bool,
) -> Any:
    """The result of a call. After a pause, only its next round is sent."""
    answers = None
    async with pausing.open(key, _schema, is_sync) as work:
        if work.has_paused:
            place, answer = work.resume()
            responses = {key: _sendable(each) for key, each in answer.responses.items()}
            answers = Answers(responses, place)
        result = await send(answers)
        if isinstance(result, Questions):
            question = {"type": "mcp_elicitation", "tool_name": tool, "requests": result.requests}
            work.pause(question, result.state)
        return result


def _request(key: str, given: Mapping[str, Any]) -> dict[str, Any]:
    request = {"key": key, "message": given["message"]}
    if given.get("mode") == "url":
        return request | {"mode": "url", "url": given["url"]}
    return request | {"mode": "form", "requested_schema": given["requestedSchema"]}


def _sendable(response: _Response) -> dict[str, Any]:
    content = response.content if response.action == "accept" else None
    return {"action": response.action, "content": content}


def _schema(question: Mapping[str, Any]) -> type[BaseModel]:
    """Build the type that checks a person's answer to this interrupt."""
    requests = {request["key"]: request for request in question["requests"]}

    class Responses(BaseModel):
        responses: dict[str, _Response]

        @model_validator(mode="after")
        def _fits(self) -> Self:
            if self.responses.keys() != requests.keys():
                raise ValueError(f"give one response under each of these keys: {[*requests]}")
            for key, response in self.responses.items():
                schema = (
                    requests[key].get("requested_schema") if response.action == "accept" else None
                )
                if problem := schema and Checker(schema).problem(
                    response.content or {}, may_lack=False
                ):
                    raise ValueError(f"the content for {key!r} does not fit its schema: {problem}")
            return self

    return Responses
