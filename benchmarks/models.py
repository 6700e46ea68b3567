"""The same settings with another embedding model, and a cross-encoder over the top hits."""

from langchain_core.embeddings import Embeddings
from sentence_transformers import CrossEncoder, SentenceTransformer

from langchain_toolsearch import LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.relevance import strong
from langchain_toolsearch.index.tool_index import core_of

from . import peers
from .common import Remembered
from .quality import FOUR_SETS, compare, ours

RERANKED = 10


class E5(Embeddings):
    """Its cosines all lie between about 0.7 and 0.9, unlike the default model's."""

    def __init__(self):
        self._model = SentenceTransformer("intfloat/e5-small-v2")

    def embed_documents(self, texts):
        return self._model.encode([f"passage: {text}" for text in texts]).tolist()

    def embed_query(self, text):
        return self._model.encode(f"query: {text}").tolist()


def after_the_cut(model):
    def build(tools):
        index = ToolIndex(tools, embeddings=model)
        return lambda query: [
            hit.tool.name for hit in strong(index.search(query), core_of(index).strategy)
        ]

    return build


def reranked(tools):
    index, judge = (
        ToolIndex(tools, embeddings=LocalEmbeddings()),
        CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2"),
    )

    def search(query):
        names = [hit.tool.name for hit in index.search(query, RERANKED)]
        texts = [core_of(index).catalog.by_name[name].text for name in names]
        return [names[each["corpus_id"]] for each in judge.rank(query, texts)]

    return search


def run(sets, plot):
    e5 = Remembered(E5())
    contenders = {
        "e5-small-v2: LangChain embedding": lambda tools: peers.langchain_embedding(tools, e5),
        "e5-small-v2: ours, vector": ours("vector", e5),
        "e5-small-v2: ours, hybrid": ours("hybrid", e5),
        "e5-small-v2: ours, hybrid, after the cut": after_the_cut(e5),
        f"default, top {RERANKED} reordered by a cross-encoder": reranked,
    }
    compare("Other models", [each for each in sets if each.name in FOUR_SETS], contenders)
