"""Other tool searches, each as a function from a query to names."""

import asyncio
import warnings

import bm25s
import ratel_ai
import Stemmer
from huggingface_hub import snapshot_download
from langchain.agents.middleware.tool_search import BM25ToolRetriever, EmbeddingToolRetriever
from langchain_core._api import LangChainBetaWarning

from langchain_toolsearch import origin

warnings.filterwarnings("ignore", category=LangChainBetaWarning)


def _langchain(retriever, tools):
    # Under their own names, as that middleware would get them from the adapters.
    plain = [tool.model_copy(update={"name": origin(tool).name}) for tool in tools]
    names = {id(copy): tool.name for copy, tool in zip(plain, tools, strict=True)}
    return lambda query: [names[id(hit.tool)] for hit in retriever.retrieve(query, plain, None)]


def langchain_bm25(tools):
    return _langchain(BM25ToolRetriever(), tools)


def langchain_embedding(tools, model):
    return _langchain(EmbeddingToolRetriever(model), tools)


def ratel(tools, method, lessons=()):
    embedding = None
    if method == "hybrid":
        files = ["config.json", "tokenizer.json", "model.safetensors"]
        folder = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files)
        embedding = {"local": folder, "pooling": "mean"}
    catalog = ratel_ai.ToolCatalog(method=method, embedding=embedding)
    entries = [
        ratel_ai.ExecutableTool(
            id=tool.name,
            name=origin(tool).name,
            description=tool.description,
            input_schema=tool.args_schema,
            output_schema={},
            execute=str,
        )
        for tool in tools
    ]

    async def register():
        await catalog.register(entries)

    async def teach():
        for query, name in lessons:
            await catalog.search_async(query, 5)
            await catalog.invoke(name, {})

    asyncio.run(register())
    if lessons:
        catalog.experimental_enable_adaptive_ranking(ratel_ai.IntentGraph())
        asyncio.run(teach())
    if method == "bm25":
        return lambda query: [hit.tool_id for hit in catalog.search(query, 5)]
    return lambda query: [hit.tool_id for hit in asyncio.run(catalog.search_async(query, 5))]


def plain_bm25s(tools):
    options = {"stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    texts = [f"{origin(tool).name} {tool.description}" for tool in tools]
    retriever = bm25s.BM25()
    retriever.index(bm25s.tokenize(texts, **options), show_progress=False)

    def search(query):
        found, _ = retriever.retrieve(bm25s.tokenize(query, **options), k=5, show_progress=False)
        return [tools[at].name for at in found[0]]

    return search
