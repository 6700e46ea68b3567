"""What lessons gain, and what they cost other tools."""

import random
from collections import Counter
from statistics import fmean, median

import numpy as np

from langchain_toolsearch import LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.index.vectors.lessons import Lesson, key_of
from langchain_toolsearch.tools.origins import origin

from . import peers
from .common import Remembered, large_catalog, mixed_queries, scores, searcher, seconds, table

FOLDS, HALVINGS = 10, 2
TOOLS, LESSONS = 10_000, 50_000


def lessons_from(cases, most=20):
    counts, lessons = Counter(), []
    for case in cases:
        counts[name := case.relevant[0]] += 1
        lessons += [(case.query, name)] if counts[name] <= most else []
    return lessons


def folds(cases):
    cases = random.Random(1).sample(cases, len(cases))
    for fold in range(FOLDS):
        yield [each for at, each in enumerate(cases) if at % FOLDS != fold], cases[fold::FOLDS]


def random_halves(data):
    for seed in range(HALVINGS):
        names = random.Random(seed).sample([tool.name for tool in data.tools], len(data.tools))
        yield from (set(names[::2]), set(names[1::2]))


def halves(data):
    for taught in random_halves(data):
        others = [case for case in data.cases if not taught & set(case.relevant)]
        yield [case for case in data.cases if case.relevant[0] in taught], others


def mean_scores(splits, build, most=20):
    results = [scores(test, build(lessons_from(train, most))) for train, test in splits]
    return tuple(map(fmean, zip(*results, strict=True)))


def taught(tools, model):
    index = ToolIndex(tools, embeddings=model)

    def build(lessons):
        index.forget()
        index.learn_all(lessons)
        return searcher(index)

    return build


def hinted(tools, model):
    def build(lessons):
        hints = {name: [query for query, own in lessons if own == name] for _, name in lessons}
        return searcher(ToolIndex(tools, embeddings=model, hints=hints))

    return build


def curve(sets, model):
    rows, sizes = [], (0, 1, 5, 20)
    for name in ("metatool", "bfcl", "azure"):
        data = sets[name]
        builders = {
            "ours": taught(data.tools, model),
            "ratel-ai bm25": lambda given, data=data: peers.ratel(data.tools, "bm25", given),
        }
        for label, build in builders.items():
            rows.append([name, label, *(mean_scores(folds(data.cases), build, n) for n in sizes)])
    table("At most so many lessons a tool", ["set", "", *sizes], rows)


def harm(sets, model):
    rows = []
    for name in ("metatool", "azure"):
        data = sets[name]
        ways = [(taught, 0), (taught, 20), (hinted, 20)]
        rows.append([name, *(mean_scores(halves(data), w(data.tools, model), n) for w, n in ways)])
    table("The other half of the tools", ["set", "before", "half taught", "half hinted"], rows)


def speed(sets, model):
    """The lessons are real requests' vectors, blurred so that no two are the same."""
    tools, queries = large_catalog(sets, TOOLS), mixed_queries(sets, 60)
    model.embed_query = LocalEmbeddings().embed_query
    plain, learned = ToolIndex(tools, embeddings=model), ToolIndex(tools, embeddings=model)
    real = np.array(model.embed_documents([case.query for each in sets for case in each.cases]))
    noise = np.random.default_rng(0)
    vectors = noise.choice(real, LESSONS) + noise.normal(0, 0.03, (LESSONS, real.shape[1]))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")
    keys = [key_of(origin(tool)) for tool in tools]
    core_of(learned).strategy._lessons.teach(
        [Lesson(keys[n % TOOLS], v, n) for n, v in enumerate(vectors)]
    )
    times = [[seconds(each.search, query) for each in (plain, learned)] for query in queries * 2]
    without, with_lessons = (1000 * median(column) for column in zip(*times, strict=True))
    table(
        f"A search of {TOOLS:,} tools",
        ["no lessons, ms", f"{LESSONS:,} lessons, ms", "ratio"],
        [[without, with_lessons, with_lessons / without]],
    )


def run(sets, plot):
    model = Remembered(LocalEmbeddings())
    for part in (harm, curve):
        part({each.name: each for each in sets}, model)
    speed([each for each in sets if each.name != "azure"], model)
