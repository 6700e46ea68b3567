import asyncio
import itertools
import re
import threading

import pytest

from langchain_toolsearch import IndexUnavailableError, Strategy, ToolIndex, origin

from ..samples import ROOT, Watched, everyday, found, make

STRATEGIES = ["hybrid", "vector", "keyword", "regex"]
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


class Everything(Strategy):
    """Keeps a list of its own, as a strategy with state does."""

    def __init__(self, on_update=lambda: None):
        self.documents, self.on_update = [], on_update

    def update(self, added, removed):
        self.on_update()
        self.documents = [each for each in self.documents if each not in removed] + added

    def rank(self, query, scope, k):
        return [(each, 1.0) for each in self.documents]


@every_strategy
def test_exact_names_come_first_among_look_alikes(strategy):
    verbs = ["get", "list", "update", "delete", "create"]
    endings = ["", "s", "_comments", "s_bulk", "_labels", "_label", "_events", "_labels_bulk"]
    nouns = ["issue", "pull", "project", "release", "commit"]
    names = [f"{v}_{n}{e}" for v, n, e in itertools.product(verbs, nouns, endings)]
    index = ToolIndex([make(name, "Work with the tracker.") for name in names], strategy=strategy)
    assert len(index) == 200
    assert all(found(index, name, k=1) == [name] for name in names)
    three = ["list_pull_events", "get_issue", "delete_releases_bulk"]
    assert found(index, f"I need {three[0]}, `{three[1]}` and {three[2]}.")[:3] == three


def test_a_plain_word_in_a_sentence_is_not_taken_for_a_name():
    index = ToolIndex([make("find", "Locate a device."), *everyday()])
    assert found(index, "find a recipe for soup")[0] == "find_recipe"
    assert found(index, "FIND")[0] == "find"


@every_strategy
def test_an_original_name_finds_its_twins_and_a_server_narrows_them(strategy):
    twins = [make("alt_1_log", server="blog", original="log"), make("log", server="shop")]
    index = ToolIndex(twins + everyday(), strategy=strategy)
    assert found(index, "log")[:2] == ["log", "alt_1_log"]
    assert found(index, "log", server="blog") == ["alt_1_log"]
    assert found(index, "log", server="nowhere") == []


@every_strategy
def test_add_replaces_and_remove_removes(strategy):
    index = ToolIndex(everyday(), strategy=strategy)
    newer = make("send_email", "Water the cactus.")
    index.add([newer])
    assert len(index) == 25 and index.search("cactus")[0].tool is newer
    index.remove(["send_email", "never_there"])
    assert "send_email" not in index and "send_email" not in found(index, "cactus")
    index.remove([tool.name for tool in index])
    assert len(index) == 0 and index.search("anything") == []
    index.add([newer])
    assert found(index, "cactus") == ["send_email"]


@every_strategy
def test_any_text_can_be_indexed_and_searched(strategy):
    odd = ["c++", "", "a b", "😀", "\ud83d", "\x00", "the"]
    index = ToolIndex([make(name, name) for name in odd], strategy=strategy)
    assert [found(index, name)[0] for name in odd if name] == [name for name in odd if name]


def test_two_tools_with_one_name_is_an_error_that_names_both_and_adds_nothing():
    index = ToolIndex(strategy="keyword")
    with pytest.raises(ValueError, match=r"'Search code.' \(from server 'git'\).*'Search mail.'"):
        index.add([make("x"), make("s", "Search code.", server="git"), make("s", "Search mail.")])
    assert len(index) == 0


def test_functions_are_tools_and_may_be_given_twice():
    def get_weather(city: str) -> str:
        return city

    index = ToolIndex([get_weather, get_weather], strategy="keyword")
    [hit] = index.search("weather")
    assert hit.tool.invoke({"city": "Paris"}) == "Paris" and origin(hit.tool) == (
        None,
        "get_weather",
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ToolIndex(strategy="bm25"), "Unknown strategy"),
        (lambda: ToolIndex(path="a", client=object()), "not both"),
        (lambda: ToolIndex([{"name": "a"}]), "BaseTool or a function"),
        (lambda: ToolIndex([make("a")], hints={"a": "text"}), "list of strings"),
        (lambda: ToolIndex([make("a", "x" * 100_001)]), "Shorten"),
        (lambda: ToolIndex().remove([make("a")]), "by name"),
        (lambda: ToolIndex().search("a", k=0), "at least 1"),
        (lambda: ToolIndex(strategy=Everything(), path="a"), "cannot use path="),
        (lambda: ToolIndex(strategy=Everything(), client=object()), "cannot use client="),
        (lambda: ToolIndex(strategy=Everything(), embeddings=Watched()), "cannot use embeddings="),
    ],
)
def test_the_programmers_mistakes_raise(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_strategy_of_ones_own_is_filtered_and_sorted_by_the_index():
    class Shortest(Strategy):
        def rank(self, query, scope, k):
            return [(each, -len(each.description)) for each in scope]

    tools = [make("long", "xxx"), make("short", "x"), make("middle", "xx")]
    index = ToolIndex(tools, strategy=Shortest())
    assert found(index, "?", k=2) == ["short", "middle"]
    assert found(index, "?", allow=lambda tool: tool.name != "short") == ["middle", "long"]


@pytest.mark.parametrize("strategy", ["keyword", "regex"])
def test_strategies_without_vectors_never_touch_the_model(strategy):
    model = Watched()
    assert found(ToolIndex(everyday(), strategy=strategy, embeddings=model), "email")
    assert model.documents == model.queries == []


def test_only_a_changed_tool_is_embedded_again():
    model = Watched()
    index = ToolIndex(everyday(), embeddings=model)
    model.documents.clear()
    index.add([*everyday()[1:], make("send_email", "Post a letter.")])
    assert model.documents == ["send email: Post a letter."]


def test_an_embedding_outage_is_a_clear_error_and_loses_nothing():
    model = Watched()
    index = ToolIndex(everyday(), embeddings=model)
    model.down = True
    for action in (
        lambda: index.search("mail"),
        lambda: index.update(add=[make("x")], remove="run_sql"),
    ):
        with pytest.raises(IndexUnavailableError, match="embedding model") as raised:
            action()
        assert "sk-not-for-logs" not in str(raised.value)
    model.down = False
    assert "x" not in index and found(index, "query the database")[0] == "run_sql"


async def test_asearch_leaves_the_event_loop_free():
    loop_ran = threading.Event()

    class WaitsForTheLoop(Strategy):
        def rank(self, query, scope, k):
            return [(each, 1.0) for each in scope if loop_ran.wait(30)]

    asyncio.get_running_loop().call_later(0.05, loop_ran.set)
    assert len(await ToolIndex([make("a")], strategy=WaitsForTheLoop()).asearch("?")) == 1


def test_hints_for_no_tool_are_reported_at_the_first_search_only(caplog):
    index = ToolIndex(strategy="keyword", hints={"log": ["x"], "s/log": ["x"], "typo": ["x"]})
    index.set_server("s", [make("log")])
    index.search("x")
    index.search("x")
    assert [record.args for record in caplog.records] == [(["typo"],)]


def test_an_index_shows_exactly_the_members_that_the_reference_lists():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    section = re.search(r"^## `ToolIndex\b.*?(?=^## )", reference, re.MULTILINE | re.DOTALL)[0]
    members = re.split(r"^\| (?:member|method)", section, maxsplit=1, flags=re.MULTILINE | re.I)[1]
    cells = " ".join(re.findall(r"^\| (.*?) \|", members, re.MULTILINE))
    documented = set(re.findall(r"`(\w+)[(`]", cells)) - {"len", "iter"}
    assert {name for name in dir(ToolIndex(strategy="keyword")) if name[0] != "_"} == documented
