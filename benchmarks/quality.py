"""Retrieval quality beside the peers, the curve from which the cut is chosen, and doubt."""

import random
from statistics import fmean

import matplotlib.pyplot as plt

from langchain_toolsearch import LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.relevance import relevant, strong
from langchain_toolsearch.index.tool_index import core_of

from . import peers
from .common import Remembered, scores, searcher, table

CUTS = [0, 0.3, 0.4, 0.5, 0.6, 0.65, 0.7, 0.8, 0.9]
FOUR_SETS = ("bfcl", "livemcp", "metatool", "seal")
# Catalogs for one field, which have no tool for most requests of another set.
NARROW = ("azure", "github", "tmdb")
SMALL_SIZES, SMALL_REQUESTS = (5, 30), 300


def compare(title, sets, contenders, beside=()):
    rows = []
    for name, build in contenders.items():
        by_set = [scores(each.cases, build(each.tools)) for each in sets]
        mean = tuple(map(fmean, zip(*by_set, strict=True)))
        others = [scores(each.cases, build(each.tools)) for each in beside]
        rows.append([name, *by_set, mean, *others])
    names = [*(each.name for each in sets), "mean", *(each.name for each in beside)]
    table(title, ["hit@1 / recall@5", *names], rows)
    return rows


def ours(strategy, model):
    return lambda tools: searcher(ToolIndex(tools, strategy=strategy, embeddings=model))


def cut_curve(sets, strategy, model):
    """For each cut, the recall of what `search_tools` loads and the number of tools."""
    indexes = [ToolIndex(each.tools, strategy=strategy, embeddings=model) for each in sets]
    ranked = [
        [(index.search(case.query), set(case.relevant)) for case in each.cases]
        for index, each in zip(indexes, sets, strict=True)
    ]
    rule = core_of(indexes[0]).strategy
    chosen, curve = rule.cut, {}
    for rule.cut in CUTS:
        kept = [[(strong(hits, rule), want) for hits, want in each] for each in ranked]
        recall = fmean(
            fmean(len(want & {hit.tool.name for hit in hits}) / len(want) for hits, want in each)
            for each in kept
        )
        curve[rule.cut] = 100 * recall, fmean(fmean(len(hits) for hits, _ in each) for each in kept)
    return chosen, curve


def doubted(index, cases):
    return [relevant(core_of(index), case.query, 5).doubtful for case in cases]


def small_catalogs(data, size, foreign, model):
    """Draw catalogs of this size, and search each for requests that it serves and for others."""
    dice, own, other = random.Random(0), [], []
    wanted = sorted({case.relevant[0] for case in data.cases})
    while len(own) < SMALL_REQUESTS:
        names = dice.sample(wanted, min(size, len(wanted)))
        index = ToolIndex([tool for tool in data.tools if tool.name in names], embeddings=model)
        served = [[case for case in data.cases if case.relevant[0] == name] for name in names]
        own += doubted(index, map(dice.choice, served))
        other += doubted(index, dice.choices(foreign.cases, k=size))
    return 100 * fmean(own), 100 * fmean(other)


def doubt(sets, model):
    rows = []
    for data in sets:
        index = ToolIndex(data.tools, embeddings=model)
        asked = sets if data.name in NARROW else [data]
        shares = {each.name: 100 * fmean(doubted(index, each.cases)) for each in asked}
        rows.append([data.name, *(shares.get(each.name, "") for each in sets)])
    table("Doubtful", ["% doubtful; tools down, queries across", *(s.name for s in sets)], rows)
    if foreign := next((each for each in sets if each.name in NARROW), None):
        rows = [
            [data.name, *(small_catalogs(data, size, foreign, model) for size in SMALL_SIZES)]
            for data in sets
            if data.name in FOUR_SETS
        ]
        columns = [f"% doubtful, own / {foreign.name}'s", *(f"{n} tools" for n in SMALL_SIZES)]
        table("Doubtful in a small catalog", columns, rows)


def run(sets, plot):
    model = Remembered(LocalEmbeddings())
    doubt(sets, model)
    # A folder of your own may have none of the four.
    in_mean = {each.name for each in sets}.intersection(FOUR_SETS) or {each.name for each in sets}
    beside = [each for each in sets if each.name not in in_mean]
    sets = [each for each in sets if each.name in in_mean]
    rows = compare(
        "Quality",
        sets,
        {
            "LangChain BM25": peers.langchain_bm25,
            "LangChain embedding": lambda tools: peers.langchain_embedding(tools, model),
            "ratel-ai BM25": lambda tools: peers.ratel(tools, "bm25"),
            "ratel-ai hybrid": lambda tools: peers.ratel(tools, "hybrid"),
            "ours, keyword": ours("keyword", model),
            "ours, vector": ours("vector", model),
            "ours, hybrid (default)": ours("hybrid", model),
        },
        beside,
    )
    curves = {name: cut_curve(sets, name, model) for name in ("hybrid", "vector", "keyword")}
    table(
        "The cut",
        ["recall / tools loaded", *map(str, CUTS), "chosen"],
        [[name, *curve.values(), str(chosen)] for name, (chosen, curve) in curves.items()],
    )
    if plot:
        draw([(row[0], row[1 + len(sets)]) for row in rows], curves, plot)


def draw(rows, curves, file):
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
    for column, (label, offset) in enumerate((("hit@1", -0.2), ("recall@5", 0.2))):
        places = [at + offset for at in range(len(rows))]
        bars = left.barh(places, [row[-1][column] for row in rows], 0.4, label=label)
        left.bar_label(bars, fmt="%.1f", fontsize=8, padding=2)
    left.set_yticks(range(len(rows)), [row[0] for row in rows])
    left.set(xlim=(0, 108), xlabel="%, mean over the sets", title="Retrieval quality")
    left.invert_yaxis()
    left.legend(loc="upper right")
    for name, (chosen, curve) in curves.items():
        recalls, loaded = zip(*curve.values(), strict=True)
        right.plot(loaded, recalls, ".-", label=name)
        right.plot(*curve[chosen][::-1], "ko", fillstyle="none", markersize=10)
    right.set(xlabel="tools loaded per search", ylabel="recall, %", title="The cut (ring: chosen)")
    right.legend()
    figure.savefig(file, dpi=110)
