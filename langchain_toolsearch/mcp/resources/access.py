"""`get_resources` and `get_prompt`, which return what `langchain-mcp-adapters` returns."""

import asyncio
import base64
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from langchain_core.documents.base import Blob
from langchain_core.messages import AIMessage, HumanMessage

from ..content_blocks import content_and_artifact
from ..elicitation.attribution import Caller
from ..faults import Fault, Refusal, SessionExpired
from ..transport import resource_lists
from ..transport.session import Session

T = TypeVar("T")

_MESSAGES: dict[str, type[HumanMessage | AIMessage]] = {
    "user": HumanMessage,
    "assistant": AIMessage,
}


class ResourcesAndPrompts(ABC):
    """The methods with which an application reads its servers' resources and prompts."""

    @abstractmethod
    async def _on_session(self, name: str, work: Callable[[Session, float], Awaitable[T]]) -> T:
        """Await `work(session, timeout)` on the sessions' loop, with this server's open session.

        `work` lets `SessionExpired` through, and may then be run again on a new session.
        """

    @abstractmethod
    def _server_names(self) -> Collection[str]:
        """Return the names of the servers that were started, in their configured order."""

    async def get_resources(
        self, server_name: str | None = None, uris: str | Sequence[str] | None = None
    ) -> list[Blob]:
        """Read resources. Each `Blob` has its URI in `metadata["uri"]`.

        Args:
            server_name: The server to ask. None means every server that has resources.
            uris: The resources to read. None means all that the server lists.

        Raises:
            RuntimeError: If a server fails to list its resources, or to give one of them.
        """
        wanted = [uris] if isinstance(uris, str) else None if uris is None else [*map(str, uris)]
        if server_name is not None:
            return await self._on_session(server_name, partial(_blobs, wanted))

        async def if_it_has_any(session: Session, timeout: float) -> list[Blob]:
            return await _blobs(wanted, session, timeout) if session.has_resources else []

        reads = [
            asyncio.create_task(self._on_session(name, if_it_has_any))
            for name in self._server_names()
        ]
        try:
            return [blob for blobs in await asyncio.gather(*reads) for blob in blobs]
        finally:
            for read in reads:
                read.cancel()

    async def get_prompt(
        self, server_name: str, prompt_name: str, arguments: Mapping[str, str] | None = None
    ) -> list[HumanMessage | AIMessage]:
        """Have a server fill in one of its prompts, and return the messages.

        Raises:
            RuntimeError: If the server fails to give the prompt.
        """
        parameters: dict[str, Any] = {"name": prompt_name}
        if arguments is not None:
            parameters["arguments"] = dict(arguments)
            if wrong := [key for key, value in arguments.items() if not isinstance(value, str)]:
                raise ValueError(f"A prompt's arguments are strings. Pass {wrong} through str().")
        return await self._on_session(server_name, partial(_messages, parameters))


async def _blobs(uris: list[str] | None, session: Session, timeout: float) -> list[Blob]:
    if uris is None:
        with _explained("listing the resources", session, timeout):
            async with asyncio.timeout(timeout):
                uris = [entry.uri async for entry in resource_lists.resources(session.ask)]
    blobs = []
    for uri in uris:
        with _explained(f"fetching resource {uri}", session, timeout):
            result = await session.ask("resources/read", {"uri": uri}, timeout, _application())
            blobs += [_blob(uri, content) for content in result["contents"]]
    return blobs


def _blob(uri: str, content: Mapping[str, Any]) -> Blob:
    data = content["text"] if "text" in content else base64.b64decode(content["blob"])
    return Blob.from_data(data, mime_type=content.get("mimeType"), metadata={"uri": uri})


async def _messages(
    parameters: dict[str, Any], session: Session, timeout: float
) -> list[HumanMessage | AIMessage]:
    with _explained(f"fetching prompt {parameters['name']!r}", session, timeout):
        result = await session.ask("prompts/get", parameters, timeout, _application())
        return [_MESSAGES[each["role"]](_content(each["content"])) for each in result["messages"]]


def _content(block: dict[str, Any]) -> Any:
    """Return text as a string, and any other block as it would be in a tool's result."""
    if block["type"] == "text":
        return block["text"]
    return content_and_artifact({"content": [block | {"annotations": None}]})[0]


def _application() -> Caller:
    """Return a caller of its own, so that no run is asked this request's elicitations."""
    return Caller(tool="", name="", runtime=None, run=object(), can_pause=False)


@contextmanager
def _explained(action: str, session: Session, timeout: float) -> Iterator[None]:
    """Turn a failure into a `RuntimeError` that gives the cause, and holds no secret."""
    try:
        yield
    except SessionExpired:
        raise
    except TimeoutError:
        cause = f"it timed out after {timeout:g} s"
    except (Fault, Refusal) as error:
        cause = session.secrets.describe(error)
    except (ValueError, TypeError, KeyError, RuntimeError):
        cause = "its answer is malformed"
    else:
        return
    message = f"Error {action} of MCP server {session.name!r}: {cause.rstrip('.')}."
    raise RuntimeError(session.secrets.hide_in(message)) from None
