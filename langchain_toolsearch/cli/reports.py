"""The `tools`, `search` and `eval` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool

from ..evaluation import Case, Evaluation, evaluate
from ..files.cases import read_cases
from ..files.definitions import definition_of, names_of
from ..index.relevance import find, server_meant
from ..index.strategies.vector import VectorStrategy
from ..index.suppliers import suppliers
from ..index.tool_index import ToolIndex, core_of
from ..tools.binding import Binding
from ..tools.origins import origin
from ..tools.valid_names import name_for_model
from .output import Exit, note, print_json, say, table
from .sources import opened

_CASES_SHOWN = 10


def report_tools(file: Path, as_json: bool) -> int:
    index = ToolIndex(strategy="regex")
    with opened(file, index) as source:
        bindings = [_binding(tool, index) for tool in source.tools]
    rows = [definition_of(binding) | {"tokens": binding.tokens} for binding in bindings]
    by_original: dict[str, list[str]] = {}
    for binding in bindings:
        by_original.setdefault(origin(binding.source).name, []).append(binding.name)
    clashes = {original: names for original, names in by_original.items() if len(names) > 1}
    total = sum(binding.tokens for binding in bindings)
    if as_json:
        print_json({"tools": rows, "tokens": total, "clashes": clashes, "errors": source.errors})
        return source.exit_code
    table(
        ["server", "original name", "exposed name", "tokens"],
        ([row["server"] or "-", row["original_name"], row["name"], row["tokens"]] for row in rows),
    )
    say(f"\n{len(rows)} tools, about {total:,} tokens in each request that binds them all.")
    for original, names in clashes.items():
        say(f"{original} is offered {len(names)} times: {', '.join(names)}", label="clash")
    return source.exit_code


def report_search(
    file: Path, query: str, k: int, server: str | None, as_json: bool, options: dict[str, Any]
) -> int:
    if not query.strip():
        raise ValueError("QUERY is empty. Say what the tool should do.")
    index = ToolIndex(**options)
    with opened(file, index) as source:
        core = core_of(index)
        meant = server_meant(server, [*core.catalog.by_server, *source.errors]) if server else None
        if server and not meant:
            raise ValueError(f"No tool comes from a server {server!r}. `tools` lists the servers.")
        found = find(core, query, k, meant)
        language = core.catalog.language.name or "another script"
        hits = [
            names_of(_binding(hit.tool, index))
            | {"score": round(hit.score, 3), "why": index.explain(query, hit)}
            for hit in found.hits
        ]
        added = [
            names_of(_binding(each.tool, index))
            | {"argument": each.argument, "needed_by": _binding(each.needed_by, index).name}
            for each in suppliers(core, core.catalog, query, found.hits, None)
        ]
    if as_json:
        print_json(
            {
                "query": query,
                "hits": hits,
                "suppliers": added,
                "doubtful": found.doubtful,
                "errors": source.errors,
            }
        )
    elif hits:
        table(
            ["score", "tool", "server", "why"],
            (
                [f"{hit['score']:.3f}", hit["name"], hit["server"] or "-", hit["why"]]
                for hit in hits
            ),
        )
        for each in added:
            say(f"Also loaded: {each['name']} supplies {each['argument']} for {each['needed_by']}.")
    else:
        say("No tool matches.")
    if hits and found.doubtful and not as_json:
        say("Doubtful: the model is told that these may not fit, and prefetch loads nothing.")
    if found.in_other_script:
        note(f"The tools are described in {language}. Translate the query, or see --embeddings.")
    return source.exit_code or (Exit.OK if hits else Exit.NOTHING_FOUND)


def report_evaluation(
    file: Path,
    cases_file: Path,
    k: int,
    strategies: list[Any],
    min_recall: float,
    as_json: bool,
    options: dict[str, Any],
) -> int:
    cases = read_cases(cases_file)
    with opened(file) as source:
        results = _evaluated(source.tools, cases, k, strategies, options)
    low = [name for name, result in results.items() if result.recall_at_k < min_recall]
    for name in low:
        note(f"The recall of {name}, {results[name].recall_at_k:.1%}, is under {min_recall:.1%}.")
    violated = {name: len(each.violations) for name, each in results.items() if each.violations}
    for name, count in violated.items():
        note(f"With {name}, {count} of {len(cases)} cases loaded a forbidden tool.")
    exit_code = source.exit_code or (Exit.NOTHING_FOUND if low or violated else Exit.OK)
    if as_json:
        by_strategy = {name: asdict(result) for name, result in results.items()}
        print_json({"strategies": by_strategy, "errors": source.errors})
        return exit_code
    table(
        [
            *("strategy", "hit@1", f"hit@{k}", f"recall@{k}", "MRR"),
            *("all loaded", "tools", "median ms", "misses"),
        ],
        (
            [
                name,
                *(f"{share:.1%}" for share in (each.hit_at_1, each.hit_at_k, each.recall_at_k)),
                f"{each.mrr:.3f}",
                f"{each.all_loaded:.1%}",
                f"{each.mean_loaded:.1f}",
                f"{each.latency_ms:.2f}",
                f"{len(each.misses)} of {each.cases}",
            ]
            for name, each in results.items()
        ),
    )
    for name, result in results.items():
        if result.without_tool:
            say(f"\n{name} declined {result.declined} of {result.without_tool} cases with no tool.")
        misses = [(each.query, each.missing, each.found) for each in result.misses]
        _list_cases(f"Misses of {name}", "missing", misses)
        violations = [(each.query, each.forbidden, each.found) for each in result.violations]
        _list_cases(f"Forbidden tools that {name} loaded", "forbidden", violations)
    return exit_code


def _list_cases(title: str, column: str, cases: list[tuple[str, list[str], list[str]]]) -> None:
    if not cases:
        return
    more = f" (the first {_CASES_SHOWN}; --json has all)" if len(cases) > _CASES_SHOWN else ""
    say(f"\n{title}{more}")
    table(
        ["query", column, "found"],
        (
            [query[:100], ", ".join(names) or "-", ", ".join(found)]
            for query, names, found in cases[:_CASES_SHOWN]
        ),
    )


def _evaluated(
    tools: list[BaseTool], cases: list[Case], k: int, strategies: list[Any], options: dict[str, Any]
) -> dict[str, Evaluation]:
    results: dict[str, Evaluation] = {}
    embedded: VectorStrategy | None = None
    # We try a cheap index first, so that a wrong label is reported before any embedding.
    in_order: list[Any] = ["keyword", *strategies]
    for name in dict.fromkeys(in_order):
        index = ToolIndex(strategy=name, **options)
        if vectors := core_of(index).vectors:
            if embedded:
                vectors.reuse(embedded)
            embedded = vectors
        index.add(tools)
        results[name] = evaluate(index, cases, k=k)
    return {name: results[name] for name in strategies}


def _binding(tool: BaseTool, index: ToolIndex) -> Binding:
    return Binding(name_for_model(tool.name, lambda name: False, index.__contains__), tool)
