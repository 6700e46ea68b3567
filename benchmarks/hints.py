"""What the hints that come with some sets gain, and what they add to the time of a search."""

from itertools import cycle
from statistics import median

import numpy as np
from langchain_core.utils import batch_iterate

from langchain_toolsearch import LocalEmbeddings, ToolIndex, origin

from .common import Remembered, large_catalog, milliseconds, mixed_queries, scores, searcher, table
from .learning import random_halves
from .speed import SIZE, floor

ROUNDS, BATCH = 3, 20


def gain(sets, model):
    rows = []
    for strategy in ("hybrid", "vector", "keyword"):
        gains = []
        for data in sets:
            options = {"strategy": strategy, "embeddings": model}
            before, after = (
                scores(data.cases, searcher(ToolIndex(data.tools, hints=given, **options)))
                for given in ({}, data.hints)
            )
            gains.append(np.subtract(after, before))
            rows.append([strategy, data.name, before, after, signed(gains[-1])])
        rows.append([strategy, "mean", "", "", signed(np.mean(gains, axis=0))])
    table("Hints on every tool", ["strategy", "set", "no hints", "hints", "gain"], rows)


def partial_gain(sets, model):
    """Each half of the tools has hints in turn, so every query counts on both sides."""
    rows = []
    for data in sets:
        changes = [], []
        plain = searcher(ToolIndex(data.tools, embeddings=model))
        for chosen in random_halves(data):
            paths = {origin(tool).path for tool in data.tools if tool.name in chosen}
            some = {path: texts for path, texts in data.hints.items() if path in paths}
            search = searcher(ToolIndex(data.tools, embeddings=model, hints=some))
            for case in data.cases:
                change = np.subtract(scores([case], search), scores([case], plain))
                changes[chosen.isdisjoint(case.relevant)].append(change)
        rows.append([data.name, *(signed(np.mean(each, axis=0)) for each in changes)])
    table("Hints on half of the tools", ["set", "tools with hints", "the others"], rows)


def signed(gains):
    return tuple(f"{each:+.1f}" for each in gains)


def against_floor(sets, written):
    """The searches take turns, a few queries each, so that a busy machine slows them alike.

    Each tool gets the hints that were written for some tool of the sets, so the work is real.
    """
    tools, queries = large_catalog(sets, SIZE), mixed_queries(sets, 60)
    model = Remembered(LocalEmbeddings())
    model.embed_query = LocalEmbeddings().embed_query
    plain = ToolIndex(tools, embeddings=model)
    hints = dict(zip((tool.name for tool in tools), cycle(written)))
    hinted = ToolIndex(tools, embeddings=model, hints=hints)
    ways = {"floor": floor(plain), "no hints": plain.search, "hints on every tool": hinted.search}
    times = {name: [] for name in ways}
    for batch in batch_iterate(BATCH, queries * ROUNDS):
        for name, search in ways.items():
            times[name] += milliseconds(search, batch)
    rows = [[name, median(t), median(t) / median(times["floor"])] for name, t in times.items()]
    table(f"A hybrid search of {SIZE:,} tools", ["", "median ms", "against the floor"], rows)


def run(sets, plot):
    if not (hinted := [each for each in sets if each.hints]):
        raise SystemExit("No set has a hints.json.")
    model = Remembered(LocalEmbeddings())
    gain(hinted, model)
    partial_gain(hinted, model)
    written = [texts for each in hinted for texts in each.hints.values()]
    against_floor([each for each in sets if each.name != "azure"], written)
