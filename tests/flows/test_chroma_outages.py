"""A real Chroma server that is killed, stops answering, or returns from an older backup."""

import os
import shutil
import signal
from contextlib import contextmanager

import httpx
import pytest

from langchain_toolsearch import IndexUnavailableError, ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import find
from ..samples import Watched, everyday, found, make
from ..servers import on_posix

pytestmark = pytest.mark.timeout(120)

QUERY, LESSON = "mail my boss", "my zorblax is sulking"


@contextmanager
def frozen(chroma):
    """The server keeps its connections open, and answers nothing."""
    chroma._process.send_signal(signal.SIGSTOP)
    os.waitpid(chroma._process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        chroma._process.send_signal(signal.SIGCONT)


@contextmanager
def undone_by_a_restore(chroma):
    """Back the server's folder up now, and put the backup in its place after the block."""
    folder, backup = chroma._folder, chroma._folder.with_name("backup")
    chroma.stop()
    shutil.copytree(folder, backup)
    chroma.start()
    yield
    chroma.stop()
    shutil.rmtree(folder)
    backup.rename(folder)
    chroma.start()


class Hurried:
    """A client whose timeouts pass quickly during an outage. `waited` has their true lengths."""

    def __init__(self, chroma):
        self.client, self.waited, self._chroma = chroma.client(), [], chroma
        self._is_frozen = False
        session = self.client._server._session
        self._send, session.request = session.request, self._request

    @contextmanager
    def outage(self):
        with frozen(self._chroma):
            self._is_frozen = True
            yield
            self._is_frozen = False

    def _request(self, *arguments, timeout=None, **options):
        try:
            shortened = timeout and timeout / 50 if self._is_frozen else None
            return self._send(*arguments, timeout=shortened, **options)
        except httpx.TimeoutException:
            self.waited.append(timeout)
            raise


@on_posix
@pytest.mark.parametrize("strategy", ["hybrid", "vector"])
def test_a_run_goes_on_while_the_server_does_not_answer(chroma, agent, strategy, caplog):
    hurried = Hurried(chroma)
    index = ToolIndex(everyday(), client=hurried.client, strategy=strategy)
    replies = [find(QUERY), find("hail a cab"), call("send_email"), call("order_taxi"), "ok"]
    run = agent(ToolSearch(index, prefetch=2, learn=True), replies)
    with hurried.outage():
        run.run({"messages": [("user", "Reserve a hotel room.")]})
        assert 0 < sum(hurried.waited) < 30
    assert "book_hotel" in run.bound[0]
    assert [each.text for each in run.results[2:]] == ["send_email ran", "order_taxi ran"]
    assert "without Chroma" in caplog.text
    index.forget()


def test_a_run_goes_on_while_the_server_is_gone(chroma, agent):
    index = ToolIndex(everyday(), client=chroma.client())
    chroma.stop()
    run = agent(ToolSearch(index), [find(QUERY), call("send_email"), "ok"]).run()
    assert run.results[1].text == "send_email ran"


@on_posix
def test_each_method_gives_up_on_a_silent_server_and_works_as_soon_as_it_answers(chroma):
    hurried = Hurried(chroma)
    index = ToolIndex(everyday(), client=hurried.client)
    index.learn(LESSON, "open_ticket")
    with hurried.outage():
        for action in (
            lambda: index.search(QUERY),
            lambda: index.search(QUERY, server="any"),
            lambda: index.add([make("new")]),
            lambda: index.learn(QUERY, "send_email"),
            lambda: ToolIndex(everyday(), client=hurried.client),
            index.forget,
            index.prune,
        ):
            with pytest.raises(IndexUnavailableError, match=r"Chroma failed with \w*Timeout"):
                action()
    assert len(index) == 25
    assert found(index, LESSON)[0] == "open_ticket"
    assert hurried.client._server._session.timeout == httpx.Timeout(None)


def test_no_tool_is_lost_when_the_server_returns_from_an_older_backup(chroma):
    def worker(**options):
        return ToolIndex(everyday(), client=chroma.client(), strategy="vector", **options)

    writer, reader, searcher = worker(embeddings=(model := Watched())), worker(), worker()
    for each in (writer, reader, searcher):
        each.search(QUERY)
    with undone_by_a_restore(chroma):
        writer.add([make("feed", "Feed the cat."), make("water", "Water the cactus.")])
        writer.remove("water")
        writer.learn(LESSON, "open_ticket")
        reader.add([make("water", "Water the cactus.")])
        searcher.add([make("fix", "Mend the bicycle.")])
        assert found(searcher, "my bike is broken")[0] == "fix"
    model.documents.clear()
    assert found(reader, "my plant is dry")[0] == "water"
    # Other workers bring the collection back to its size, so a count would show no loss.
    worker().add([make("one"), make("two")])
    assert found(searcher, "my bike is broken")[0] == "fix"
    assert found(writer, "my pet is hungry")[0] == "feed"
    assert model.documents == []

    # Lessons are as the backup had them, and learning goes on.
    assert writer.forget() == 0
    writer.learn(LESSON, "open_ticket")
    assert found(reader, LESSON)[0] == "open_ticket"


def test_the_same_backup_may_be_restored_twice(chroma):
    index = ToolIndex(everyday(), client=chroma.client(), strategy="vector")
    index.search(QUERY)
    with undone_by_a_restore(chroma):
        index.add([make("water", "Water the cactus.")])
    with undone_by_a_restore(chroma):
        assert found(index, "my plant is dry")[0] == "water"
    assert found(index, "my plant is dry")[0] == "water"
