"""Requests in other languages for English tools. A model wrote, translated and labelled them."""

import csv
from pathlib import Path
from statistics import fmean

from langchain_huggingface import HuggingFaceEmbeddings

from langchain_toolsearch import Case, LocalEmbeddings, ToolIndex
from langchain_toolsearch.index.relevance import find
from langchain_toolsearch.index.tool_index import core_of
from tests.samples import MULTILINGUAL, everyday

from .common import scores, searcher, table

LANGUAGES = ["English", "Spanish", "Chinese"]


def run(sets, plot):
    with Path(__file__).with_name("translated.csv").open(encoding="utf-8") as file:
        requests = list(csv.DictReader(file))
    tools = [*everyday(), *next(each.tools for each in sets if each.name == "azure")]
    models = {"default": LocalEmbeddings(), "granite": HuggingFaceEmbeddings(model=MULTILINGUAL)}
    rows = []
    for label, model in models.items():
        index, row = ToolIndex(tools, embeddings=model), [label]
        for language in LANGUAGES:
            cases = [Case(each[language], [each["relevant"]]) for each in requests]
            doubtful = 100 * fmean(find(core_of(index), case.query, 5).doubtful for case in cases)
            row.append((*scores(cases, searcher(index)), doubtful))
        rows.append(row)
    table("hit@1 / recall@5 / doubtful", ["model", *LANGUAGES], rows)
