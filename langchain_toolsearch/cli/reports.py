"""The `tools` and `eval` commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..evaluation import Case, Evaluation, evaluate
from ..files.cases import MODEL_LABELLED, read_cases
from ..files.definitions import definition_of
from ..files.reading import read_text
from ..index.strategies.vector import VectorStrategy
from ..index.tool_index import ToolIndex, core_of
from ..tools.origins import origin
from .output import Exit, note, print_json, say, table
from .search import binding_in
from .sources import STRATEGIES, Source, index_for, opened, strategy_of

_CASES_SHOWN = 10


def report_tools(file: Path, as_json: bool) -> int:
    index = ToolIndex(strategy="regex")
    with opened(file, index) as source:
        bindings = [binding_in(index, tool) for tool in source.tools]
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


def report_evaluation(
    file: Path,
    cases_file: Path,
    k: int,
    strategies: list[str],
    min_recall: float | None,
    as_json: bool,
    options: dict[str, Any],
) -> int:
    cases = read_cases(cases_file)
    if MODEL_LABELLED in read_text(cases_file):
        note(f"{cases_file} has {MODEL_LABELLED} cases, which may be easier than real requests.")
    with opened(file) as source:
        strategies = strategies or _default_strategies(source, min_recall)
        results = _evaluated(source, cases, k, strategies, options)
    low = [name for name, result in results.items() if result.recall_at_k < (min_recall or 0)]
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


def _default_strategies(source: Source, min_recall: float | None) -> list[str]:
    if source.own_index is not None:
        return [strategy_of(source.own_index)]
    return list(STRATEGIES) if min_recall is None else ["hybrid"]


def _evaluated(
    source: Source, cases: list[Case], k: int, strategies: list[str], options: dict[str, Any]
) -> dict[str, Evaluation]:
    results: dict[str, Evaluation] = {}
    embedded: VectorStrategy | None = None
    # We try a cheap index first, so that a wrong label is reported before any embedding.
    for name in dict.fromkeys(["keyword", *strategies]):
        index = index_for(source, options | {"strategy": name})
        if not isinstance(index, ToolIndex):
            index = ToolIndex(**index)
            if vectors := core_of(index).vectors:
                if embedded:
                    vectors.reuse(embedded)
                embedded = vectors
            index.add(source.tools)
        results[name] = evaluate(index, cases, k=k)
    return {name: results[name] for name in strategies}
