"""Input tokens of whole conversations. The model's replies are scripted; all else is real."""

import random
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import NamedTuple

from huggingface_hub import hf_hub_download
from jsonschema import Draft202012Validator
from langchain.agents import create_agent
from langchain.agents.middleware import ToolSearchMiddleware
from langchain_core._api import LangChainBetaWarning
from tokenizers import Tokenizer

from langchain_toolsearch import (
    LocalEmbeddings,
    ToolIndex,
    ToolIndexMiddleware,
    ToolSearch,
    estimate_tokens,
    origin,
)
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.tokens import compact, definition

from .common import Remembered, table

TOKENIZER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SIZES = [1, 2, 3, 5, 10, 28, 100]
RESULT = "ok " * 50
PLAIN_VALUES = {"string": "x", "integer": 1, "number": 1, "boolean": True}
OURS = {"ours": {}, "ours, prefetch=0": {"prefetch": 0}, "ours, dispatch": {"loading": "dispatch"}}

warnings.filterwarnings("ignore", category=LangChainBetaWarning)


@cache
def tokenizer():
    loaded = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json"))
    return loaded.compile() if hasattr(loaded, "compile") else loaded


@cache
def count(text):
    return len(tokenizer().encode(text).ids)


def arguments_for(tool):
    """Return values for those of a tool's required arguments that take a plain one."""
    schemas = tool.args_schema.get("properties", {})
    return {
        name: value
        for name in tool.args_schema.get("required", ())
        if (value := PLAIN_VALUES.get(str(schemas.get(name, {}).get("type"))))
        and Draft202012Validator(schemas[name]).is_valid(value)
    }


def runnable(tools, result):
    """Return tools that give this result, and require only the arguments that we can make up."""

    def copy_of(tool):
        schema = tool.args_schema
        schema = schema | ({"required": list(arguments_for(tool))} if "required" in schema else {})
        changes = {"func": lambda **_: result, "args_schema": schema, "server_schema": schema}
        return tool.model_copy(update=changes)

    return list(map(copy_of, tools))


class Job(NamedTuple):
    """A request, and the call that serves it."""

    query: str
    name: str
    arguments: dict

    @property
    def call(self):
        return call(self.name, **self.arguments)


def jobs_of(data):
    by_name = {tool.name: tool for tool in data.tools}
    labels = ((case.query, case.relevant[0]) for case in data.cases)
    return [Job(query, name, arguments_for(by_name[name])) for query, name in labels]


def cost(model):
    total = 0
    for request in model.requests:
        total += sum(count(compact(tool)) for tool in request.tools)
        for message in request.messages:
            calls = [[each["name"], each["args"]] for each in getattr(message, "tool_calls", ())]
            total += count(message.text) + (count(compact(calls)) if calls else 0)
    return total


def converse(agent_options, jobs, search_tool=None, dispatch=False):
    """Call the tool for each need, one after the other, then answer.

    The model searches unless the request shows it the tool. After a miss it searches again by the
    tool's name, so a miss costs a turn.
    """
    misses = []

    def script():
        for query, name, arguments in jobs:
            if not is_loaded(name):
                yield call(search_tool, query=query)
            if not is_loaded(name):
                misses.append(name)
                yield call(search_tool, query=name)
            yield (
                call("call_tool", name=name, arguments=arguments)
                if dispatch
                else call(name, **arguments)
            )
        yield "Done."

    def is_loaded(name):
        request = model.requests[-1]
        if dispatch:
            return any(f'{{"name":"{name}"' in each.text for each in request.messages)
        return name in request.names

    steps = script()
    model = ScriptedModel(replies=[lambda request: next(steps)] * 10)
    create_agent(model, **agent_options).invoke({"messages": ". ".join(job.query for job in jobs)})
    return cost(model), not misses


def tasks(data, size, needs, embeddings):
    shuffle, by_name = random.Random(size), {tool.name: tool for tool in data.tools}
    index = ToolIndex(embeddings=embeddings)
    # This is the local model behind a cache, which the index cannot tell from a hosted one.
    core_of(index).is_local = True
    every_job, results = jobs_of(data), defaultdict(list)
    for first in every_job:
        jobs = [first]
        for other in shuffle.sample(every_job, len(every_job)):
            if len(jobs) < needs and all(other.name != job.name for job in jobs):
                jobs.append(other)
        wanted = [job.name for job in jobs]
        rest = shuffle.sample([name for name in by_name if name not in wanted], size - needs)
        tools = [by_name[name] for name in wanted + rest]
        index.update(
            add=[t for t in tools if t.name not in index],
            remove={t.name for t in index} - {*wanted, *rest},
        )
        results["all"].append(converse({"tools": tools}, jobs))
        for name, options in OURS.items():
            ours = {"middleware": [ToolIndexMiddleware(ToolSearch(index, **options))]}
            is_dispatch = options.get("loading") == "dispatch"
            results[name].append(converse(ours, jobs, "search_tools", is_dispatch))
        theirs = ToolSearchMiddleware(searchable_tools=wanted + rest)
        results["langchain"].append(
            converse({"tools": tools, "middleware": [theirs]}, jobs, "tool_search")
        )
    everything = fmean(tokens for tokens, _ in results.pop("all"))
    return [size, round(everything)] + [
        (100 - 100 * fmean(t for t, _ in each) / everything, 100 * fmean(f for _, f in each))
        for each in results.values()
    ]


def run(sets, plot):
    data = max(sets, key=lambda each: len({origin(tool).server for tool in each.tools}))
    data = replace(data, tools=runnable(data.tools, RESULT))
    embeddings = Remembered(LocalEmbeddings())
    columns = ["tools", "tokens, all bound", *OURS, "LangChain"]
    for needs, sizes in ((1, SIZES), (3, [3, 5, 10, 28])):
        rows = (tasks(data, size, needs, embeddings) for size in [*sizes, len(data.tools)])
        table(f"Tokens, {needs} tool(s) a task on {data.name}: % saved / % found", columns, rows)
    estimated = sum(map(estimate_tokens, data.tools))
    counted = sum(count(compact(definition(tool))) for tool in data.tools)
    table(
        "The estimate",
        ["estimated", "counted", "ratio"],
        [[estimated, counted, estimated / counted]],
    )
