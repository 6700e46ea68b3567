import uuid
from contextlib import contextmanager

from langchain_toolsearch import MCPServers, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ...agents import Driver, load


def bearer(user, number=1):
    return {"Authorization": f"Bearer token-{user}-{number}"}


def of_the_run(runtime):
    return runtime.context["user"]


@contextmanager
def opened(credentials=lambda user, server: bearer(user), *, connections, index=None, **options):
    index = ToolIndex(strategy="keyword") if index is None else index
    options |= {"index": index, "user": of_the_run, "credentials": credentials}
    with MCPServers(connections, **options) as servers:
        servers.index = index
        yield servers


def talk(servers, user, *replies, **options):
    """One run in a new thread."""
    return Chat(servers, user, **options).turn(*replies)


def loaded_and_called(tool, /, **arguments):
    return load(tool), call(tool, **arguments)


class Chat(Driver):
    """One user's thread, whose scripted replies are given a turn at a time."""

    def __init__(self, servers, user, kind="agent", mode="sync", graph=None, **options):
        super().__init__(kind, mode, ToolSearch(servers.index, **options), [], **graph or {})
        self.user, self.thread = user, uuid.uuid4().hex

    def turn(self, *replies, start=..., thread=None):
        self.model.replies.extend([*replies, "ok"])
        thread = None if self.graph.checkpointer is None else thread or self.thread
        return self.run(start, thread=thread, context={"user": self.user})

    @property
    def said(self):
        return self.results[-1].text
