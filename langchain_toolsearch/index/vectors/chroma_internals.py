"""Everything that relies on parts of Chroma which it does not document."""

import re
import struct
import time
import uuid
import weakref
from copy import copy
from pathlib import Path
from typing import Any

import httpx
from chromadb.api import ClientAPI, ServerAPI
from chromadb.api.client import Client
from chromadb.api.fastapi import FastAPI
from chromadb.api.models.Collection import Collection
from chromadb.config import Settings, System

from ...errors import IndexUnavailableError
from ...forks import is_chroma_engine_lost, never_free, repaired_in_child

_DATABASE = "chroma.sqlite3"
JOURNALS = f"{_DATABASE}-*"
_SEGMENT = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_EMBEDDED = "chromadb.api.rust.RustBindingsAPI"
# In seconds. After a request has timed out, later ones get the short timeout until one is answered
# or the outage period ends. A run with several searches then waits in full only once.
_TIMEOUT, _SHORT_TIMEOUT, _OUTAGE_PERIOD = 15, 1, 60


def embedded_settings() -> Settings:
    return Settings(chroma_api_impl=_EMBEDDED, is_persistent=False, anonymized_telemetry=False)


def is_embedded(client: Any) -> bool:
    """True for Chroma's own client on an engine in this process, and not for a wrapper of it."""
    return type(client) is Client and client.get_settings().chroma_api_impl == _EMBEDDED


def private_collection(configuration: Any) -> Collection:
    """Create a collection in memory, on an engine that stops when the collection is dropped.

    Chroma frees no memory until its engine stops. An `EphemeralClient` would not do: those share
    one engine, and fail if the application's settings differ.
    """
    system = System(embedded_settings())
    api = system.instance(ServerAPI)  # type: ignore[type-abstract]
    system.start()
    model = api.create_collection(f"tools-{uuid.uuid4().hex}", configuration=configuration)
    collection = Collection(api, model, embedding_function=None)
    # In a forked child, stopping the engine would wait for the parent's threads.
    weakref.finalize(collection, lambda: is_chroma_engine_lost() or system.stop()).atexit = False
    repaired_in_child(system, never_free)
    return collection


class ChromaConnection:
    """The application's Chroma client, with timeouts, and with sockets of its own after a fork.

    Chroma's HTTP client waits for ever, and has no setting for that. We change only shallow copies
    of it, so the application's own requests are not affected.
    """

    def __init__(self, client: Any) -> None:
        self._given, self._is_forked = client, False
        self._client: Any = None
        self._outage_ends = 0.0
        repaired_in_child(self, ChromaConnection._disconnect)

    @property
    def is_lost(self) -> bool:
        """True in a forked child, unless the client is an HTTP one that we can connect again."""
        if not isinstance(self._given, Client):
            return self._is_forked
        return is_chroma_engine_lost() and self._given.get_settings().chroma_api_impl == _EMBEDDED

    def client(self) -> ClientAPI:
        if self.is_lost:
            raise IndexUnavailableError(
                "An embedded or wrapped Chroma client cannot store vectors after a fork. Pass "
                "path= or a plain HttpClient in its place, or add all tools before the fork."
            )
        client: ClientAPI = self._client or self._connect()
        self._client = client
        return client

    def _connect(self) -> Any:
        api: Any = self._given._server if isinstance(self._given, Client) else None
        if not isinstance(api, FastAPI):
            return self._given
        if not hasattr(api, "_session"):
            raise IndexUnavailableError(
                "We cannot set a timeout with this release of chromadb. "
                "Upgrade langchain-toolsearch, or install an earlier chromadb."
            )
        if self._is_forked:
            # A new client would contact the server at once, with no timeout.
            api = System(api.get_settings()).instance(ServerAPI)  # type: ignore[type-abstract]
        client, self._session = copy(self._given), api._session
        client._server = copy(api)
        client._server._session = copy(api._session)
        client._server._session.request = self._request
        return client

    def _request(self, *arguments: Any, **options: Any) -> Any:
        is_in_outage = time.monotonic() < self._outage_ends
        timeout = _SHORT_TIMEOUT if is_in_outage else _TIMEOUT
        try:
            response = self._session.request(*arguments, **options, timeout=timeout)
        except httpx.TimeoutException:
            if not is_in_outage:
                self._outage_ends = time.monotonic() + _OUTAGE_PERIOD
            raise
        self._outage_ends = 0.0
        return response

    def _disconnect(self) -> None:
        # On the parent's sockets, workers would read each other's answers.
        self._client, self._is_forked = None, True
        never_free(self._given)


def dimensions_of(collection: Collection) -> int | None:
    return collection.get_model().dimension


def chroma_files(folder: Path) -> dict[Path, Path]:
    """Return Chroma's files by their relative path. Anything else in the folder is left alone."""
    segments = [each for each in folder.glob("*") if _SEGMENT.fullmatch(each.name)]
    files = [*folder.glob(f"{_DATABASE}*"), *(f for each in segments for f in each.glob("*"))]
    return {file.relative_to(folder): file for file in files if file.is_file()}


def expose_damage(folder: Path) -> None:
    """Make Chroma raise an error for a graph that was cut short, where it would otherwise crash."""
    for contents in folder.glob("*/index_metadata.pickle"):
        if _is_cut_short(contents.parent):
            contents.write_bytes(b"")


def _is_cut_short(segment: Path) -> bool:
    """True if hnswlib's files hold fewer records than their header counts."""
    try:
        *_, records, size = struct.unpack_from("<iQQQQ", (segment / "header.bin").read_bytes())
        if (segment / "data_level0.bin").stat().st_size < records * size:
            return True
        links, end = (segment / "link_lists.bin").read_bytes(), 0
        for _ in range(records):
            end += 4 + struct.unpack_from("<I", links, end)[0]
        return end > len(links) or (segment / "length.bin").stat().st_size < records * 4
    except (FileNotFoundError, struct.error):
        return True
