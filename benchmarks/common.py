"""The sets, and ways to time and report."""

import itertools
import random
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_toolsearch import Case, origin
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.files.definitions import read_definitions
from langchain_toolsearch.files.hints import read_hints
from langchain_toolsearch.tools.origins import origin_metadata


@dataclass
class DataSet:
    name: str
    tools: list
    cases: list[Case]
    hints: dict[str, list[str]]


def read_sets(folder: Path) -> list[DataSet]:
    sets = []
    for file in sorted(folder.glob("*/tools.jsonl")):
        tools = read_definitions(file)
        names = {"/".join(filter(None, origin(tool))): tool.name for tool in tools}
        cases = [
            Case(case.query, [names[label] for label in case.relevant])
            for case in read_cases(file.with_name("queries.jsonl"))
        ]
        hints = file.with_name("hints.json")
        sets.append(
            DataSet(file.parent.name, tools, cases, read_hints(hints) if hints.exists() else {})
        )
    if not sets:
        raise SystemExit(f"{folder} has no folder with a tools.jsonl and a queries.jsonl.")
    return sets


def large_catalog(sets: list[DataSet], size: int) -> list:
    """The real tools of all sets, over and over, each round as the tools of another server."""
    real = [tool for each in sets for tool in each.tools]
    random.Random(0).shuffle(real)
    return [
        tool.model_copy(
            update={
                "name": f"{tool.name}_{at}",
                "metadata": origin_metadata(f"team{at // len(real)}", origin(tool).name),
            }
        )
        for at, tool in enumerate(itertools.islice(itertools.cycle(real), size))
    ]


def mixed_queries(sets: list[DataSet], per_set: int) -> list[str]:
    shuffle = random.Random(0)
    queries = [
        case.query
        for each in sets
        for case in shuffle.sample(each.cases, min(per_set, len(each.cases)))
    ]
    shuffle.shuffle(queries)
    return list(dict.fromkeys(queries))


def scores(cases: list[Case], search) -> tuple[float, float]:
    """hit@1 and recall@5 in percent, for a function from a query to names."""
    results = [(search(case.query)[:5], set(case.relevant)) for case in cases]
    return (
        100 * fmean(bool(found) and found[0] in relevant for found, relevant in results),
        100 * fmean(len(relevant & set(found)) / len(relevant) for found, relevant in results),
    )


def searcher(index, **options):
    return lambda query: [hit.tool.name for hit in index.search(query, **options)]


def seconds(action, *arguments, **options) -> float:
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def milliseconds(action, inputs) -> list[float]:
    """The time of each call, after one to warm up."""
    action("a first request to warm up")
    return [1000 * seconds(action, each) for each in inputs]


def table(title: str, columns: list[str], rows) -> None:
    def cell(value) -> str:
        if isinstance(value, tuple):
            return " / ".join(map(cell, value))
        if isinstance(value, float):
            return f"{value:.1f}" if abs(value) >= 10 or value == 0 else f"{value:.2f}"
        return f"{value:,}" if isinstance(value, int) else value

    print(f"\n### {title}\n")
    for row in itertools.chain([columns, ["---"] * len(columns)], rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


class Remembered(Embeddings):
    """A real model that embeds each text once. Never used where time is measured."""

    def __init__(self, model: Embeddings):
        self._model, self._documents, self._queries = model, {}, {}

    def embed_documents(self, texts):
        if new := [text for text in dict.fromkeys(texts) if text not in self._documents]:
            vectors = np.array(self._model.embed_documents(new), "f4")
            self._documents.update(zip(new, vectors, strict=True))
        return [self._documents[text].tolist() for text in texts]

    def embed_query(self, text):
        if text not in self._queries:
            self._queries[text] = np.array(self._model.embed_query(text), "f4")
        return self._queries[text].tolist()
