"""Search time and memory as one index grows to 100,000 tools."""

import resource
from statistics import median

import psutil

from langchain_toolsearch import ToolIndex

from .common import large_catalog, milliseconds, mixed_queries, seconds, table

SIZES = [10_000, 100_000]


def run(sets, plot):
    tools, queries = large_catalog(sets, SIZES[-1]), mixed_queries(sets, 60)
    index, rows = ToolIndex(tools[:1]), []
    before = psutil.Process().memory_info().rss
    for size in SIZES:
        build = seconds(index.add, tools[len(index) : size])
        search = median(milliseconds(index.search, queries))
        held = (psutil.Process().memory_info().rss - before) / 2**20
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        ratio = search / rows[0][2] if rows else 1.0
        rows.append([size, round(build), search, ratio, round(held), held * 1024 / size, peak])
    columns = [
        "tools",
        "s to add",
        "search ms",
        "ratio",
        "index MB",
        "KB per tool",
        "process peak MB",
    ]
    table("Scale", columns, rows)
    keyword, rows = ToolIndex(strategy="keyword"), []
    for size in SIZES:
        keyword.add(tools[len(keyword) : size])
        search = median(milliseconds(keyword.search, queries))
        rows.append([size, search, search / rows[0][1] if rows else 1.0])
    table("Scale, keyword", ["tools", "search ms", "ratio"], rows)
