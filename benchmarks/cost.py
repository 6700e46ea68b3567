"""What a conversation costs with a prompt cache, and what prefetch gains and wastes.

Prices come from the requests that the real Anthropic client sends to a loopback server. The
model's replies are scripted.
"""

import json
import random
import re
from collections import defaultdict
from statistics import fmean

from langchain.agents import create_agent
from langchain.agents.middleware import ToolSearchMiddleware
from langchain.agents.middleware.tool_search import BM25ToolRetriever
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch, origin
from langchain_toolsearch.scripted import call
from langchain_toolsearch.tools.tokens import compact, definition
from tests.providers.loopback import Loopback
from tests.providers.rules import prefix

from .common import table
from .tokens import count, jobs_of, runnable

CACHED, WRITTEN = 0.1, 1.25
SYSTEM, RESULT = " word" * 3_000, " word" * 1_000
SEARCHES, CONVERSATIONS = 5, 5
LONG_TURNS, SMALL_TOPICS = 200, 6
GREETINGS = ["Hi", "Hello, how are you today?", "Thanks, that's all!", "Good morning", "ok"]


class Priced(Loopback):
    """An API with a prompt cache. A request reads its longest cached prefix and writes the rest."""

    def __init__(self, replies):
        # This model can add tools inline and does not check its prefix, so every contender runs.
        super().__init__("anthropic", replies, checked=False, model="claude-opus-4-8")
        self.price, self.requests, self.body, self._cached = 0.0, 0, {}, set()

    def _answer(self, body):
        key = None
        for part in prefix(body):
            key = hash((key, part))
            self.price += count(part) * (CACHED if key in self._cached else WRITTEN)
            self._cached.add(key)
        self.requests += 1
        self.body = body
        self.bodies.clear()
        return super()._answer(body)

    def shows(self, name):
        """Whether the last request defines this tool: in its tools, inline, or as text."""
        inputs = [each for each in self.body["messages"] if each["role"] != "assistant"]
        quote = r'\\?"'
        field = f"{quote}name{quote}: ?{quote}{re.escape(name)}{quote}"
        return bool(re.search(field, json.dumps([self.body["tools"], inputs])))

    def answered(self, result):
        """Whether the last request ends with this result."""
        turn = next(each for each in reversed(self.body["messages"]) if each["role"] == "user")
        return result in json.dumps(turn)


def script(api, jobs, per_user_turn, search):
    """Twenty turns: the model's in one run, or a user's that each take a call and an answer."""
    calls = [4] * SEARCHES if per_user_turn else [3, 3, 3, 3, 2]
    for job, times in zip(jobs, calls, strict=True):
        if not api.shows(job.name):
            yield call(search, query=job.query)
        for _ in range(times):
            yield job.call
            if per_user_turn:
                yield "Done."
    yield "Done."


def conversation(options, jobs, per_user_turn, search):
    def replies():
        yield from script(api, jobs, per_user_turn, search)

    with Priced(replies()) as api:
        agent = create_agent(
            api.model, system_prompt=SYSTEM, checkpointer=InMemorySaver(), **options
        )
        for turn in range(20 if per_user_turn else 1):
            request = {"messages": jobs[turn // 4].query}
            messages = agent.invoke(request, {"configurable": {"thread_id": "1"}})["messages"]
    assert sum(each.text == RESULT for each in messages) == (20 if per_user_turn else 14)
    return api.price


def contenders(tools, index, is_long=False):
    """The arguments of `create_agent` and the name of the search tool, for each contender."""

    def ours(**options):
        middleware = ToolIndexMiddleware(ToolSearch(index, **options))
        return {"middleware": [middleware]}, "search_tools"

    def langchain(**options):
        middleware = ToolSearchMiddleware(searchable_tools=tools, **options)
        return {"tools": tools, "middleware": [middleware]}, "tool_search"

    return {
        "ours (default)": ours(),
        "ours, prefetch=0": ours(prefetch=0),
        "ours, dispatch": ours(loading="dispatch"),
        "ours, bind": ours(loading="bind"),
        "ours, bind, prefetch=0": ours(loading="bind", prefetch=0),
        **({"ours, bind, max_loaded=120": ours(loading="bind", max_loaded=120)} if is_long else {}),
        "LangChain (default)": langchain(),
        "LangChain, dispatch": langchain(loading="dispatch"),
        "all bound": ({"tools": tools}, None),
    }


def costs(data):
    tools = runnable(data.tools, RESULT)
    index, theirs = ToolIndex(tools), BM25ToolRetriever()
    # Requests that both find at once, so that neither pays for a miss.
    found = {
        job.name: job
        for job in jobs_of(data)
        if job.name in [hit.tool.name for hit in theirs.retrieve(job.query, tools, None)]
        and job.name in [hit.tool.name for hit in index.search(job.query, 2)]
    }
    shuffle = random.Random(0)
    samples = [shuffle.sample(list(found.values()), SEARCHES) for _ in range(CONVERSATIONS)]

    means = {
        name: [fmean(conversation(o, jobs, each, s) for jobs in samples) for each in (False, True)]
        for name, (o, s) in contenders(tools, index).items()
    }
    base = means["LangChain (default)"]
    table(
        "Cost: tokens at the full price / against LangChain's default",
        ["", "20 model turns", "20 user turns"],
        [[n, *((round(c), c / b) for c, b in zip(m, base, strict=True))] for n, m in means.items()],
    )


def steps(api, job, search, result):
    """One user's turn. The model calls a tool that it sees, and searches if it must."""
    name, queries = job.name, [job.query, job.name]
    while True:
        if api.shows(name) or not queries:
            yield job.call
            if api.answered(result):
                break
            assert queries, f"{name} could not be called."
            queries = [name]
        yield call(search, query=queries.pop(0))
    yield "Done."


def long_conversation(options, jobs, search, result):
    def replies():
        for job in jobs:
            yield from steps(api, job, search, result)

    with Priced(replies()) as api:
        agent = create_agent(
            api.model, system_prompt=SYSTEM, checkpointer=InMemorySaver(), **options
        )
        for job in jobs:
            config = {"configurable": {"thread_id": "1"}}
            output = agent.invoke({"messages": job.query}, config, durability="exit")
    assert sum(each.text == result for each in output["messages"]) == len(jobs)
    return api.price, api.requests


def wandering(data, size):
    """Return a catalog of this size, and requests that stay with one server for four turns."""
    shuffle, by_name = random.Random(0), {tool.name: tool for tool in data.tools}
    topics = defaultdict(list)
    for job in jobs_of(data):
        topics[origin(by_name[job.name]).server].append(job)
    chosen = list(topics.values())
    if size < len(data.tools):
        chosen = sorted(chosen, key=len)[-SMALL_TOPICS:]
    needed = {job.name for topic in chosen for job in topic}
    others = shuffle.sample(sorted(by_name.keys() - needed), size - len(needed))
    visits = shuffle.choices(chosen, k=LONG_TURNS // 4)
    jobs = [job for topic in visits for job in shuffle.choices(topic, k=4)]
    return [tool for tool in data.tools if tool.name in {*needed, *others}], jobs


def long_costs(data, result_tokens):
    result, columns = " word" * result_tokens, {}
    for size, base in ((len(data.tools), "LangChain (default)"), (30, "all bound")):
        tools, jobs = wandering(data, size)
        tools = runnable(tools, result)
        figures = {
            name: long_conversation(options, jobs, search, result)
            for name, (options, search) in contenders(tools, ToolIndex(tools), is_long=True).items()
        }
        columns[f"{size} tools, against {base}"] = {
            name: (round(price / 1000), price / figures[base][0], requests)
            for name, (price, requests) in figures.items()
        }
    table(
        f"{LONG_TURNS} turns, results of {result_tokens:,} tokens: "
        "thousands of tokens at the full price / ratio / model calls",
        ["", *columns],
        [[name, *(column[name] for column in columns.values())] for name in figures],
    )


def prefetch(sets):
    rows = []
    for data in sets:
        search = ToolSearch(data.tools)

        def loaded(text, search=search):
            return search.tools_for({"messages": [HumanMessage(text)]})[1:]

        def tokens(texts):
            return round(
                fmean(sum(count(compact(definition(t))) for t in loaded(x)) for x in texts)
            )

        paths = {tool.name: origin(tool) for tool in data.tools}
        has_it = fmean(
            any(origin(tool) in map(paths.get, case.relevant) for tool in loaded(case.query))
            for case in data.cases
        )
        other = sets[0 if data is not sets[0] else 1]
        unneeded = [case.query for case in other.cases[:200]]
        own = [case.query for case in data.cases[:200]]
        rows.append(
            [
                data.name,
                100 * has_it,
                tokens(own),
                f"{tokens(unneeded):,} ({other.name})",
                tokens(GREETINGS),
            ]
        )
    columns = [
        "set",
        "% in the first call",
        "tokens loaded",
        "for another set's requests",
        "for a greeting",
    ]
    table("Prefetch", columns, rows)


def run(sets, plot):
    livemcp = next(each for each in sets if each.name == "livemcp")
    costs(livemcp)
    for result_tokens in (1_000, 100):
        long_costs(livemcp, result_tokens)
    prefetch([each for each in sets if each.name != "seal"])
