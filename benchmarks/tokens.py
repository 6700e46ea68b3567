"""Input tokens of whole conversations. The model's replies are scripted; all else is real."""

import random
import warnings
from functools import cache
from statistics import fmean

from huggingface_hub import hf_hub_download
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
from langchain_toolsearch.scripted import ScriptedModel, call
from langchain_toolsearch.tools.tokens import compact, definition

from .common import Remembered, table

TOKENIZER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SIZES = [1, 2, 3, 5, 10, 28, 100]
RESULT = "ok " * 50

warnings.filterwarnings("ignore", category=LangChainBetaWarning)


@cache
def tokenizer():
    loaded = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json"))
    return loaded.compile() if hasattr(loaded, "compile") else loaded


@cache
def count(text):
    return len(tokenizer().encode(text).ids)


def cost(model):
    total = 0
    for request in model.requests:
        total += sum(count(compact(tool)) for tool in request.tools)
        for message in request.messages:
            calls = [[each["name"], each["args"]] for each in getattr(message, "tool_calls", ())]
            total += count(message.text) + (count(compact(calls)) if calls else 0)
    return total


def converse(agent_options, cases, search_tool=None, dispatch=False):
    """Search for each need and call its tool, one after the other, then answer.

    After a miss the model searches again by the tool's name, so a miss costs a turn.
    """
    first_tries = []

    def script():
        for case in cases:
            name = case.relevant[0]
            request = None
            if search_tool:
                request = yield call(search_tool, query=case.query)
                first_tries.append(is_loaded(name, request))
                if not first_tries[-1]:
                    yield call(search_tool, query=name)
            yield call("call_tool", name=name) if dispatch else call(name)
        yield "Done."

    def is_loaded(name, request):
        if dispatch:
            return any(f'{{"name":"{name}"' in each.text for each in request.messages)
        return name in request.names

    steps = script()
    started = iter([False])
    model = ScriptedModel(replies=[lambda r: steps.send(r if next(started, True) else None)] * 10)
    create_agent(model, **agent_options).invoke({"messages": ". ".join(c.query for c in cases)})
    return cost(model), all(first_tries)


def tasks(data, size, needs, embeddings):
    shuffle, by_name = random.Random(size), {tool.name: tool for tool in data.tools}
    index = ToolIndex(embeddings=embeddings)
    results = {"all": [], "ours": [], "dispatch": [], "langchain": []}
    for first in data.cases:
        cases = [first]
        for other in shuffle.sample(data.cases, len(data.cases)):
            if len(cases) < needs and all(other.relevant[0] != c.relevant[0] for c in cases):
                cases.append(other)
        wanted = [case.relevant[0] for case in cases]
        rest = shuffle.sample([name for name in by_name if name not in wanted], size - needs)
        tools = [by_name[name] for name in wanted + rest]
        index.update(
            add=[t for t in tools if t.name not in index],
            remove={t.name for t in index} - {*wanted, *rest},
        )
        theirs = ToolSearchMiddleware(searchable_tools=wanted + rest)
        dispatch = ToolIndexMiddleware(ToolSearch(index, loading="dispatch"))
        results["all"].append(converse({"tools": tools}, cases))
        results["ours"].append(
            converse({"middleware": [ToolIndexMiddleware(index)]}, cases, "search_tools")
        )
        results["dispatch"].append(
            converse({"middleware": [dispatch]}, cases, "search_tools", True)
        )
        results["langchain"].append(
            converse({"tools": tools, "middleware": [theirs]}, cases, "tool_search")
        )
    everything = fmean(tokens for tokens, _ in results.pop("all"))
    return [size, round(everything)] + [
        (100 - 100 * fmean(t for t, _ in each) / everything, 100 * fmean(f for _, f in each))
        for each in results.values()
    ]


def run(sets, plot):
    data = max(sets, key=lambda each: len({origin(tool).server for tool in each.tools}))
    data.tools = [tool.model_copy(update={"func": lambda **_: RESULT}) for tool in data.tools]
    embeddings = Remembered(LocalEmbeddings())
    columns = ["tools", "tokens, all bound", "ours", "ours, dispatch", "LangChain"]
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
