import pytest
from chromadb.api.models.Collection import Collection

from langchain_toolsearch import ToolIndex

from ...samples import everyday, found, make


@pytest.fixture(scope="module", params=["vector", "hybrid"])
def index(request):
    crowd = [make(f"cab_{n}", f"Hail a cab in district {n}.", server="cabs") for n in range(300)]
    trains = [make("train", "Buy a rail ticket.", server="rail"), make("lost", server="rail")]
    return ToolIndex(everyday() + crowd + trains, strategy=request.param)


def test_meaning_matches_with_no_word_in_common(index):
    assert found(index, "how many euros is fifty dollars")[0] == "convert_currency"


def test_filters_reach_past_a_crowd_of_nearer_tools(index):
    assert found(index, "hail a cab", server="rail") == ["train", "lost"]
    hits = found(index, "hail a cab", allow=lambda tool: not tool.name.startswith("cab"))
    assert len(hits) == 5
    assert hits[0] == "order_taxi"


def test_each_part_of_a_request_gets_its_tool(index):
    query = "Reserve a hotel room. Then translate this menu; also play some jazz music."
    assert set(found(index, query, k=3)) == {"book_hotel", "translate_text", "play_music"}


@pytest.mark.parametrize("size", [3, 25, 3_000])
def test_the_candidates_are_chromas(size, monkeypatch):
    crowd = [make(f"tool_{n}", f"Handle record number {n} in the archive.") for n in range(size)]
    index = ToolIndex(crowd + everyday()[: size // 100], strategy="vector")
    query = "handle a record in the archive"
    best = found(index, query, k=1)
    monkeypatch.setattr(Collection, "query", lambda *arguments, **options: {"ids": [[]]})
    assert best[0].startswith("tool_")
    assert best[0] not in found(index, query)
