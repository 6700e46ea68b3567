"""The `explain` command."""

import json
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from langchain_core.messages import HumanMessage

from ..index.core import Hit
from ..index.documents import Document
from ..index.strategies.hybrid import HybridStrategy
from ..index.strategies.keyword import KeywordStrategy
from ..index.strategies.regex import RegexStrategy
from ..index.tool_index import ToolIndex, core_of
from ..index.words import stems
from ..search.options import Options
from ..search.prefetch import query_in
from .output import Exit, print_json, say, table
from .search import ShownSearch, cells, check_query, searched, show_notes
from .sources import Source, open_index

_ABOVE_SHOWN = 10
_MAX_WORDS = 100


def report_explanation(
    file: Path,
    query: str,
    name: str,
    k: int,
    server: str | None,
    as_json: bool,
    options: dict[str, Any],
) -> int:
    check_query(query)
    with open_index(file, **options) as (index, source):
        document = _document(index, name, source)
        search = searched(index, source, query, k, server)
        report = _explanation(search, document, source)
        if as_json:
            print_json(report | {"errors": source.errors})
        else:
            _show(report, len(index))
        show_notes(search, source)
    return source.exit_code or Exit.OK


def _document(index: ToolIndex, name: str, source: Source) -> Document:
    catalog = core_of(index).catalog
    documents = catalog.find(name) or catalog.spelled(name)
    if len(documents) == 1:
        return documents[0]
    if documents:
        choices = " or ".join(each.name for each in documents)
        raise ValueError(f"Several tools are {name!r}. Give the name of one: {choices}.")
    names = [each.origin.path if "/" in name else each.name for each in catalog.by_name.values()]
    near = get_close_matches(name, names) or [n for n in names if name.lower() in n.lower()][:3]
    fix = f"Did you mean {' or '.join(near)}?" if near else "`tools` lists the names."
    failed = " It may be on a server that failed." if source.errors else ""
    raise ValueError(f"There is no tool {name!r}.{failed} {fix}")


def _explanation(search: ShownSearch, document: Document, source: Source) -> dict[str, Any]:
    ranking, tool, path = _ranking(search), document.tool, document.origin.path
    at = next((at for at, hit in enumerate(ranking) if hit.tool.name == tool.name), None)
    row = search.names(tool) | {"score": None, "why": ""} if at is None else search.row(ranking[at])
    agent = source.own_search or Options(search.index)
    is_always = not agent.always.keys().isdisjoint([tool.name, path])
    is_prefetched, prefetch = _prefetch(search, document, source, agent.prefetch)
    # With no place of its own, the tool was beaten by all that matched.
    above = ranking[:at]
    return {
        "query": search.query,
        "tool": row,
        "rank": None if at is None else at + 1,
        "loaded": search.loads(tool),
        "reason": _reason(search, document, ranking, at),
        "always": is_always,
        "doubtful": search.found.doubtful,
        "prefetched": is_prefetched,
        "prefetch_reason": prefetch,
        **_words(search, document),
        "lessons": search.index.lessons().get(tool.name, 0),
        "above": [search.row(hit) for hit in above[:_ABOVE_SHOWN]],
        "more_above": len(above[_ABOVE_SHOWN:]),
        "hint": {path: [search.query]} if _may_gain_by_a_hint(search, document, at) else None,
        "case": {"query": search.query, "relevant": [path]},
    }


def _ranking(search: ShownSearch) -> list[Hit]:
    """Return every match. A deeper search may order the first few otherwise, so those stay."""
    first = {hit.tool.name: hit for hit in (*search.found.hits, *search.found.weak)}
    deep = search.index.search(search.query, len(search.index), search.server)
    return [*first.values(), *(hit for hit in deep if hit.tool.name not in first)]


def _reason(search: ShownSearch, document: Document, ranking: list[Hit], at: int | None) -> str:
    """Say why a search loads the tool, or why it does not."""
    strategy, found = core_of(search.index).strategy, search.found
    for supplier in search.suppliers:
        if supplier.tool.name == document.name:
            row = search.supplier_row(supplier)
            return f"It is no hit, but it supplies {row['argument']} for {row['needed_by']}."
    if search.server and document.origin.server != search.server:
        return f"Only the server {search.server} was searched."
    if at is None:
        return "It does not match the query at all."
    if at < len(found.hits):
        doubt = " The model is told that the hits may not fit." if found.doubtful else ""
        return f"It is among the first {max(search.k, len(found.hits))}.{doubt}"
    best = ranking[0].score
    causes = [f"It is past the first {search.k}."] if at >= search.k else []
    if strategy.floor and best < strategy.floor:
        causes.append(f"Even the best score is under {strategy.floor}, the least that counts.")
    elif strategy.cut and ranking[at].score < strategy.cut * best:
        cut = f"{strategy.cut * best:.3f}, which is {strategy.cut:.0%} of the best"
        causes.append(f"Its score is under the cut of {cut}.")
    return " ".join(causes) or "It is too weak a match beside the hits."


def _prefetch(search: ShownSearch, document: Document, source: Source, k: int) -> tuple[bool, str]:
    """Say whether the tool is loaded ahead if the query is a user's message, and why."""
    if not k:
        return False, "Prefetch is off for this index."
    if not (query := query_in([HumanMessage(search.query)])):
        return False, "The message is only small talk, or asks which tools there are."
    ahead = searched(search.index, source, query, k, None, all_named=False)
    if ahead.found.doubtful:
        return False, "The result is doubtful, so nothing is prefetched."
    if ahead.loads(document.tool):
        return True, "If a user writes this, it is loaded before the model is called."
    return False, f"It is not among what a prefetch of {k} loads."


def _words(search: ShownSearch, document: Document) -> dict[str, list[str]]:
    """Sort the query's words by whether the tool's texts have them, in any form."""
    strategy = core_of(search.index).strategy
    keywords = strategy.keywords if isinstance(strategy, HybridStrategy) else strategy
    if not isinstance(keywords, KeywordStrategy):
        keywords = KeywordStrategy()
    text = "" if isinstance(strategy, RegexStrategy) else search.query
    words = [word for word in dict.fromkeys(re.findall(r"\w+", text)) if stems(word)][:_MAX_WORDS]
    matched = [word for word in words if keywords.explain(word, document)]
    return {"matches": matched, "lacks": [word for word in words if word not in matched]}


def _may_gain_by_a_hint(search: ShownSearch, document: Document, at: int | None) -> bool:
    is_pattern = isinstance(core_of(search.index).strategy, RegexStrategy)
    is_searched = search.server in (None, document.origin.server)
    return is_searched and not is_pattern and (at != 0 or search.found.doubtful)


def _show(report: dict[str, Any], total: int) -> None:
    tool, rank = report["tool"], report["rank"]
    place = f"ranks {rank} of {total}, with a score of {cells(tool)[0]}" if rank else "has no rank"
    say(f"{tool['name']} {place}.", label="rank")
    if tool["why"]:
        say(tool["why"], label="why")
    for label in ("matches", "lacks"):
        if report[label]:
            say(", ".join(report[label]), label=label)
    if report["lessons"]:
        say(f"The index has learned {report['lessons']} for this tool.", label="lessons")
    say(f"{'Loaded' if report['loaded'] else 'Not loaded'}. {report['reason']}", label="search")
    say(
        f"{'Loaded' if report['prefetched'] else 'Not loaded'}. {report['prefetch_reason']}",
        label="prefetch",
    )
    if report["always"]:
        say("Your ToolSearch sends it with every request, so it needs no search.", label="always")
    if report["above"]:
        say("\nRanked above it")
        rows = ([at, *cells(row)] for at, row in enumerate(report["above"], 1))
        table(["rank", "score", "tool", "server", "why"], rows)
        if report["more_above"]:
            say(f"and {report['more_above']} more")
    if report["hint"]:
        say("\nIf this is the right tool, add the request to its entry in your --hints file:")
        say(f"  {json.dumps(report['hint'], ensure_ascii=False)}", keep_spaces=True)
    say("\nTo test this search with eval, add this line to a CASES file in JSON Lines:")
    say(f"  {json.dumps(report['case'], ensure_ascii=False)}", keep_spaces=True)
