"""Speed at 10,000 tools, as ratios within one run, and what approximate search costs."""

import tempfile
from statistics import fmean, median
from unittest.mock import patch

import chromadb

from langchain_toolsearch import LocalEmbeddings, ToolIndex, create_search_agent, origin
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.index.vectors import records
from langchain_toolsearch.index.words import clauses
from langchain_toolsearch.scripted import ScriptedModel, call

from . import peers
from .common import (
    Remembered,
    large_catalog,
    milliseconds,
    mixed_queries,
    scores,
    searcher,
    seconds,
    table,
)

SIZE = 10_000


class Counted(LocalEmbeddings):
    texts = 0

    def embed_documents(self, texts):
        self.texts += len(texts)
        return super().embed_documents(texts)


def floor(index):
    """One query embedding and one query of a Chroma collection with default settings."""
    held = core_of(index).strategy._held.all()
    ids, vectors = list(held), list(held.values())
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("floor", configuration={"hnsw": {"space": "cosine"}})
    for start in range(0, len(ids), 5_000):
        collection.add(ids[start : start + 5_000], vectors[start : start + 5_000])
    model = LocalEmbeddings()
    return lambda query: collection.query(
        [model.embed_query(query)], n_results=5, include=["distances"]
    )


def searches(hybrid, tools, queries):
    keyword = ToolIndex(tools, strategy="keyword")
    times = {
        "ours, hybrid": milliseconds(hybrid.search, queries),
        "floor": milliseconds(floor(hybrid), queries),
        "LangChain embedding": milliseconds(
            peers.langchain_embedding(tools, LocalEmbeddings()), queries
        ),
        "ours, keyword": milliseconds(keyword.search, queries),
        "LangChain BM25": milliseconds(peers.langchain_bm25(tools), queries),
        "ratel-ai BM25": milliseconds(peers.ratel(tools, "bm25"), queries),
        "bm25s": milliseconds(peers.plain_bm25s(tools), queries),
    }
    rows = []
    for name, each in times.items():
        base = times["ours, hybrid" if len(rows) < 3 else "ours, keyword"]
        rows.append(
            [
                name,
                median(each),
                fmean(each),
                (median(each) / median(base), fmean(each) / fmean(base)),
            ]
        )
    table("Search", ["", "median ms", "mean ms", "against ours, median / mean"], rows)
    rows = []
    for label, several in (("one part", False), ("several parts", True)):
        chosen = [at for at, query in enumerate(queries) if bool(clauses(query)) == several]
        ours, least = (
            median(times[name][at] for at in chosen) for name in ("ours, hybrid", "floor")
        )
        rows.append([label, len(chosen), ours, least, ours / least])
    table("Hybrid against the floor", ["request", "queries", "ours ms", "floor ms", "ratio"], rows)


def graph_steps(large, tools):
    """Both indexes hold the tools that are loaded and called, so the work asked is the same."""
    small = ToolIndex(tools[:100])
    names = [tool.name for tool in tools[:5]]
    load = call("search_tools", query=" ".join(names))
    times = {size: {"call": [], "search": []} for size in (len(small), len(large))}
    for round_ in range(60):
        for index in (small, large):
            agent = create_search_agent(ScriptedModel(replies=[load, "ok"]), index)
            state = agent.invoke({"messages": "Hi."})
            use = lambda request: call(request.names[1])  # noqa: E731
            find = call(
                "search_tools", query=f"look up the weather in city {round_}", max_results=1
            )
            for kind, reply in (("call", use), ("search", find)):
                agent = create_search_agent(ScriptedModel(replies=[reply, "ok"]), index)
                times[len(index)][kind].append(1000 * seconds(agent.invoke, state))
    rows = []
    for kind in ("call", "search"):
        few, many = (median(each[kind]) for each in times.values())
        rows.append([f"model, {kind}, model", few, many, many / few])
    table("Graph steps", ["", "100 tools, ms", f"{len(large):,} tools, ms", "ratio"], rows)


def changes(tools):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for label, path in (("with path=", folder), ("in memory", None)):
            model = Counted()
            index = ToolIndex(embeddings=model, path=path)
            build = seconds(index.add, tools)
            rows.append([f"first build, {label}", model.texts, 1000 * build, 100.0])
            if path:
                again = Counted()
                reopen = seconds(ToolIndex, tools, embeddings=again, path=path)
                rows.append(["reopening", again.texts, 1000 * reopen, 100 * reopen / build])
            index.search("a first request to warm up")
            model.texts = 0

            def change(tool, index=index):
                index.add([tool.model_copy(update={"description": f"Now. {tool.description}"})])
                index.search("what has changed")

            taken = median(seconds(change, tool) for tool in tools[-9:])
            rows.append(
                [
                    f"one change and a search, {label}",
                    model.texts // 9,
                    1000 * taken,
                    100 * taken / build,
                ]
            )
    table("Building and changing", ["", "texts embedded", "ms", "% of the build"], rows)
    return index


def approximation(sets):
    """On the largest set, with its real labels, padded to the full size with the other sets."""
    largest = max(sets, key=lambda each: len(each.tools))
    padding = large_catalog(
        [each for each in sets if each is not largest], SIZE - len(largest.tools)
    )
    tools = [
        tool.model_copy(update={"metadata": {"mcp": {"server": {"name": "main"}}}})
        for tool in largest.tools
    ]
    relevant = {name for case in largest.cases for name in case.relevant}
    lucky = relevant | {tool.name for tool in tools[::10]}
    filters = {
        "no filter": {},
        "a server": {"server": "main"},
        f"allow, {len(lucky):,} tools": {"allow": lambda tool: tool.name in lucky},
        "allow, all but one server": {"allow": lambda tool: origin(tool).server != "team0"},
    }
    model, rows = Remembered(LocalEmbeddings()), []
    for strategy in ("vector", "hybrid"):
        index = ToolIndex(tools + padding, strategy=strategy, embeddings=model)
        for label, options in filters.items():
            _, shipped = scores(largest.cases, searcher(index, **options))
            # With no room for Chroma's candidates, the strategy scans every vector.
            with patch.object(records, "MAX_RECORDS", 0):
                _, exact = scores(largest.cases, searcher(index, **options))
            rows.append([f"{strategy}, {label}", exact, shipped, exact - shipped])
    table("Approximate against exact search", ["recall@5", "exact", "as shipped", "cost"], rows)


def run(sets, plot):
    tools = large_catalog(sets, SIZE)
    first = max(sets, key=lambda each: len({origin(tool).server for tool in each.tools}))
    ToolIndex(tools[:1])
    table(
        "First build",
        ["set", "tools", "s"],
        [[first.name, len(first.tools), seconds(ToolIndex, first.tools)]],
    )
    index = changes(tools)
    searches(index, tools, mixed_queries(sets, 60))
    graph_steps(index, tools)
    approximation(sets)
