import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index import user_catalog
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.index.user_catalog import Definition, Need, UserServers

from ..samples import EVERYDAY, Watched, make

NAMES = sorted(EVERYDAY)[:8]
listings = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(sorted(EVERYDAY.values())[:6]))


class Source:
    """Stands where `MCPServers` does. The runtime is the user's name."""

    servers = ("hr",)

    def __init__(self, index):
        self.index, self.core, self.indexed = index, core_of(index), {}
        self.source = self.core.register("hr", None, is_personal=True)
        self.core.serve_users(self)

    def list_for(self, user, listing, **options):
        definitions = {
            name: Definition((text, repr(options)), lambda n=name, t=text: make(n, t, **options))
            for name, text in listing.items()
        }
        self.indexed[user] = self.core.index_for_user({self.source: definitions})[self.source]

    def servers_of(self, runtime, need):
        return UserServers([self.indexed[runtime]], names=self.servers)

    def search(self, user, query):
        index = self.core
        return scored(
            index.search_by(index.strategy, index.view(user, Need()).catalog, query, 9, None, None)
        )


def scored(hits):
    return {
        (hit.tool.name, hit.tool.description): pytest.approx(hit.score, abs=1e-4) for hit in hits
    }


@pytest.mark.parametrize("strategy", ["keyword", "regex", "hybrid"])
@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abc"), listings), min_size=1, max_size=6))
def test_a_user_gets_what_an_index_of_their_own_would_give(strategy, changes):
    local = make("lights_on", EVERYDAY["lights_on"])
    source = Source(ToolIndex([local], strategy=strategy))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(user_catalog, "MAX_SPARE", 1)
        for user, listing in changes:
            source.list_for(user, listing)
    for user, listing in dict(changes).items():
        alone = ToolIndex([local], strategy=strategy)
        alone.set_server("hr", [make(name, text) for name, text in listing.items()])
        for query in ("bill a customer", "book_hotel", "a"):
            expected = {(h.tool.name, h.tool.description): h.score for h in alone.search(query, 9)}
            assert expected == source.search(user, query)
    assert {hit.tool.name for hit in source.index.search("book_hotel a", 9)} <= {"lights_on"}


def test_versions_that_embed_alike_share_a_vector_and_spare_ones_are_dropped(monkeypatch, tmp_path):
    monkeypatch.setattr(user_catalog, "MAX_SPARE", 0)
    embeddings = Watched()
    source = Source(ToolIndex(embeddings=embeddings, path=tmp_path))
    for user, version in ["a1", "b2", "a3", "c4"]:
        source.list_for(user, {"book_hotel": "Reserve a room."}, tags=[version])
    assert [text for text in embeddings.documents if "room" in text] == [
        "book hotel: Reserve a room. hr"
    ]
    assert sorted(each.tool.tags for each in source.core.catalog.by_slot if each) == [
        ["2"],
        ["3"],
        ["4"],
    ]
    assert all(len(source.search(user, "a place to sleep")) == 1 for user in "abc")


def test_a_lesson_lifts_a_tool_only_for_those_who_have_it():
    source = Source(ToolIndex())
    source.list_for("a", {name: EVERYDAY[name] for name in ("book_hotel", "run_sql")})
    source.list_for("b", {"book_hotel": EVERYDAY["book_hotel"]})
    source.index.learn("a place to sleep", "hr/run_sql")
    assert next(iter(source.search("a", "a place to sleep")))[0] == "run_sql"
    assert [name for name, _ in source.search("b", "a place to sleep")] == ["book_hotel"]
    assert source.index.lessons() == {"run_sql": 1}


@pytest.mark.parametrize("strategy", ["keyword", "hybrid"])
def test_other_users_better_matches_crowd_nobody_out(strategy):
    source = Source(ToolIndex(strategy=strategy))
    for user in range(50):
        source.list_for(user, {"book_hotel": f"Reserve a hotel room for guest {user}."})
    source.list_for("last", {"order_taxi": "Order a ride to any address, such as that of a hotel."})
    assert [name for name, _ in source.search("last", "reserve a hotel room")] == ["order_taxi"]


def test_a_shared_tool_hides_a_users_tool_of_the_same_name_from_its_server():
    source = Source(ToolIndex(strategy="keyword"))
    source.list_for("a", {name: EVERYDAY[name] for name in ("book_hotel", "run_sql")})
    source.index.add([make("run_sql")])
    catalog = source.core.view("a", Need()).catalog
    assert [tool.name for tool in catalog.tools_of("hr")] == ["book_hotel"]
