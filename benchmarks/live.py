"""Whole tasks with a real chat model, through our middleware and through LangChain's.

The model gets each request and the tools' definitions. No real tool runs: a stand-in answers each
call. A task ends when all of its labelled tools have run, or when the model answers.
"""

import argparse
import json
import logging
import random
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, ToolSearchMiddleware
from langchain_core._api import LangChainBetaWarning
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import StructuredTool

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch
from langchain_toolsearch.cli.models import load_model, without_keys
from langchain_toolsearch.cli.sources import opened
from langchain_toolsearch.files.cases import read_cases
from langchain_toolsearch.tools.binding import Binding
from langchain_toolsearch.tools.tokens import definition
from langchain_toolsearch.tools.valid_names import name_for_model

from .common import table

AGENTS = ["ours", "ours-no-prefetch", "langchain"]
SEARCH_TOOLS = {"search_tools", "tool_search"}
RESULT = json.dumps({"status": "ok", "id": 1042})


@dataclass
class Attempt:
    """What one agent did with one request."""

    agent: str
    request: str
    wanted: list[str]
    ran: list[str] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    answer: str | None = None
    model_calls: int = 0
    input_tokens: int = 0
    error: str | None = None

    @property
    def is_right_first(self):
        return bool(self.ran) and self.ran[0] in self.wanted

    @property
    def is_complete(self):
        return set(self.wanted) <= set(self.ran)


class Recorder(BaseCallbackHandler):
    """Counts every call of the model, also one that a middleware makes again."""

    def __init__(self, attempt):
        self._attempt = attempt

    def on_llm_end(self, response, **_):
        reply, attempt = response.generations[0][0].message, self._attempt
        attempt.model_calls += 1
        attempt.input_tokens += (reply.usage_metadata or {}).get("input_tokens", 0)
        attempt.answer = None if reply.tool_calls else reply.text.strip()
        searches = [call for call in reply.tool_calls if call["name"] in SEARCH_TOOLS]
        attempt.queries += [str(call["args"].get("query")) for call in searches]


def stand_in(tool, name, ran):
    """Return a tool with the same definition, which only notes that it was called."""

    def run(**_):
        ran.append(tool.name)
        return RESULT

    schema = definition(Binding(name, tool).shown)["parameters"]
    return StructuredTool(
        name=name,
        description=tool.description,
        args_schema=schema,
        func=run,
        metadata=tool.metadata,
    )


def agent_for(kind, model, index, ran, options):
    middleware = [ModelCallLimitMiddleware(run_limit=options.model_calls)]
    if kind == "langchain":
        # That middleware sends names as they are, so it gets ones that it and providers accept.
        names = (
            name_for_model(t.name, SEARCH_TOOLS.__contains__, index.__contains__) for t in index
        )
        tools = [stand_in(tool, name, ran) for tool, name in zip(index, names, strict=True)]
        middleware.append(ToolSearchMiddleware(searchable_tools=tools))
    else:
        tools = [stand_in(tool, tool.name, ran) for tool in index]
        search = ToolSearch(ToolIndex(tools), **({} if kind == "ours" else {"prefetch": 0}))
        middleware, tools = [*middleware, ToolIndexMiddleware(search)], []
    return create_agent(model, tools, middleware=middleware, system_prompt=options.system_prompt)


def carry_out(attempt, agent, ran):
    ran.clear()
    try:
        for _ in agent.stream({"messages": attempt.request}, {"callbacks": [Recorder(attempt)]}):
            attempt.ran = list(ran)
            if attempt.is_complete:
                break
    except Exception as error:
        attempt.error = without_keys(error)


def chosen_tasks(index, options):
    """Return a seeded sample of the cases, each as its request and the names of its tools."""
    tasks = []
    for case in read_cases(options.cases):
        if unknown := [label for label in case.relevant if label not in index]:
            raise ValueError(
                f"{options.cases} expects {unknown[0]!r}, which is not in the catalog."
            )
        if case.relevant:
            tasks.append((case.query, [index.get(label).name for label in case.relevant]))
    if not tasks:
        raise ValueError(f"{options.cases} has no request with a labelled tool.")
    random.Random(0).shuffle(tasks)
    return tasks[: options.requests]


def row(kind, attempts):
    def count(is_so):
        return f"{(n := sum(map(is_so, attempts)))} ({n / len(attempts):.0%})"

    return [
        kind,
        count(lambda each: each.is_right_first),
        count(lambda each: each.is_complete),
        count(lambda each: not set(each.ran) <= set(each.wanted)),
        count(lambda each: bool(each.queries)),
        count(lambda each: each.answer == ""),
        count(lambda each: bool(each.error)),
        fmean(each.model_calls for each in attempts),
        round(fmean(each.input_tokens for each in attempts)),
    ]


COLUMNS = [
    "agent",
    "a labelled tool ran first",
    "all labelled tools ran",
    "another tool ran",
    "searched",
    "ended in silence",
    "failed",
    "model calls",
    "input tokens",
]


def run(options):
    model, ran = load_model(options.model), []
    with opened(options.tools) as source:
        index = ToolIndex(source.tools, strategy="regex")
    tasks, rows = chosen_tasks(index, options), []
    for kind in options.agents:
        agent = agent_for(kind, model, index, ran, options)
        attempts = [Attempt(kind, *task) for task in tasks]
        for attempt in attempts:
            carry_out(attempt, agent, ran)
            print(json.dumps(asdict(attempt), ensure_ascii=False), flush=True)
            if attempt.error and not any(each.model_calls for each in attempts):
                raise ValueError(f"{options.model} does not answer. {attempt.error}")
        rows.append(row(kind, attempts))
    table(f"{options.model}: {len(tasks)} requests over {len(index):,} tools", COLUMNS, rows)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("model", help="provider:name")
    parser.add_argument("tools", type=Path, help="a FILE, as the commands take it")
    parser.add_argument("cases", type=Path, help="a CASES file, as `eval` takes it")
    parser.add_argument("--requests", type=int, default=30, help="how many cases to draw")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--model-calls", type=int, default=6, help="the most for one task")
    parser.add_argument("--system-prompt", help="given to every agent; the default is none")
    options = parser.parse_args(arguments)
    if min(options.requests, options.model_calls) < 1:
        parser.error("--requests and --model-calls must be at least 1.")
    warnings.filterwarnings("ignore", category=LangChainBetaWarning)
    logging.getLogger("langchain_toolsearch.tools.resolver").setLevel(logging.ERROR)
    try:
        run(options)
    except ValueError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
