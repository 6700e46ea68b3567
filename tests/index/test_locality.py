import chromadb
import pytest

from langchain_toolsearch import LocalEmbeddings, Strategy, ToolIndex, ToolSearch
from langchain_toolsearch.index.strategies.keyword import KeywordStrategy

from ..agents import Driver
from ..samples import Watched, everyday

QUIET = chromadb.Settings(anonymized_telemetry=False)


class Forwarding(LocalEmbeddings):
    """A subclass could send its texts anywhere."""


class Reranking(KeywordStrategy):
    """So could this one."""


class Unknown(Strategy):
    def rank(self, query, scope, k):
        return []


class Wrapped:
    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        return getattr(self._client, name)


def default_with(**options):
    return ToolSearch(ToolIndex(**options)).prefetch


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strategy": "vector"},
        {"strategy": "keyword"},
        {"strategy": KeywordStrategy()},
        {"strategy": "keyword", "embeddings": Watched()},
        {"embeddings": LocalEmbeddings()},
    ],
)
def test_a_search_in_this_process_prefetches(options):
    assert default_with(**options) == 5


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "regex"},
        {"strategy": Unknown()},
        {"strategy": Reranking()},
        {"embeddings": Watched()},
        {"embeddings": Forwarding()},
    ],
)
def test_a_pattern_or_a_part_that_we_do_not_know_does_not(options):
    assert default_with(**options) == 0


def test_a_folder_and_an_embedded_client_are_local_but_a_wrapper_may_not_be(tmp_path):
    client = chromadb.PersistentClient(tmp_path / "client", settings=QUIET)
    assert default_with(path=tmp_path / "folder") == 5
    assert default_with(client=client) == 5
    assert default_with(client=Wrapped(client)) == 0


def test_a_chroma_server_is_not_local(chroma):
    assert default_with(client=chroma.client()) == 0


@pytest.mark.parametrize(("options", "is_sent"), [({}, False), ({"prefetch": 5}, True)])
def test_another_model_gets_a_users_words_only_if_the_program_asks(options, is_sent):
    model = Watched()
    search = ToolSearch(ToolIndex(everyday(), embeddings=model), **options)
    Driver("agent", "sync", search, ["ok"]).run({"messages": "Book a hotel for Zelda."})
    assert ("Zelda" in str(model.queries)) == is_sent
