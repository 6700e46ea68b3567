"""`forget` beside agents that never stop teaching an index on a real Chroma server."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from langchain_toolsearch import ToolIndex, ToolSearch
from langchain_toolsearch.scripted import call

from ..agents import find
from ..samples import Watched, everyday, found

REQUEST = "my zorblax is sulking"


def test_forget_returns_while_runs_keep_teaching(chroma, agent):
    def slower_than_the_traffic(vector):
        """Hold each lesson back until one more whole run has queued another."""
        if threading.current_thread().name == "toolsearch-learn":
            is_learning.set()
            with ran:
                wanted = len(runs) + 2
                ran.wait_for(lambda: len(runs) >= wanted or stop.is_set(), timeout=30)
        return vector

    def traffic():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            replies = [find(f"reserve a hotel room for {number}"), call("book_hotel"), "ok"]
            agent(ToolSearch(index, learn=True), replies).run()
            with ran:
                runs.append(number)
                ran.notify_all()

    runs, ran, is_learning, stop = [], threading.Condition(), threading.Event(), threading.Event()
    model = Watched(slower_than_the_traffic)
    index = ToolIndex(everyday(), client=chroma.client(), embeddings=model)
    index.learn(REQUEST, "open_ticket")
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(traffic)
        try:
            assert is_learning.wait(60)
            assert pool.submit(index.forget, "open_ticket").result(timeout=60) == 1
            assert not running.done()
        finally:
            stop.set()
    running.result()
    assert found(index, REQUEST)[0] != "open_ticket"
    assert index.forget("book_hotel") > 0
