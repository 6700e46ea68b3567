"""What a conversation costs with a prompt cache, and what prefetch gains and wastes.

Prices come from the requests that the real Anthropic client sends to a loopback server. The
model's replies are scripted.
"""

import random
from itertools import takewhile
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
from .tokens import count

CACHED, WRITTEN = 0.1, 1.25
SYSTEM, RESULT = " word" * 3_000, " word" * 1_000
SEARCHES, CONVERSATIONS = 5, 5
GREETINGS = ["Hi", "Hello, how are you today?", "Thanks, that's all!", "Good morning", "ok"]


def price(bodies):
    """Each request reads its longest cached prefix, and writes the rest."""
    total, earlier = 0.0, []
    for parts in map(prefix, bodies):
        pairs = (zip(parts, each, strict=False) for each in earlier)
        shared = max(
            (len(list(takewhile(lambda p: p[0] == p[1], each))) for each in pairs), default=0
        )
        sizes = list(map(count, parts))
        total += CACHED * sum(sizes[:shared]) + WRITTEN * sum(sizes[shared:])
        earlier.append(parts)
    return total


def script(cases, per_user_turn, search):
    """Twenty turns: the model's in one run, or a user's that each take a call and an answer."""
    calls = [4] * SEARCHES if per_user_turn else [3, 3, 3, 3, 2]
    for case, times in zip(cases, calls, strict=True):
        if search:
            yield call(search, query=case.query)
        for _ in range(times):
            yield call(case.relevant[0])
            if per_user_turn:
                yield "Done."
    yield "Done."


def conversation(options, cases, per_user_turn, search):
    replies = script(cases, per_user_turn, search)
    # A model that can add tools inline and does not check its prefix, so that all can run.
    with Loopback("anthropic", replies, checked=False, model="claude-opus-4-8") as api:
        agent = create_agent(
            api.model, system_prompt=SYSTEM, checkpointer=InMemorySaver(), **options
        )
        for turn in range(20 if per_user_turn else 1):
            request = {"messages": cases[turn // 4].query}
            messages = agent.invoke(request, {"configurable": {"thread_id": "1"}})["messages"]
    assert sum(each.text == RESULT for each in messages) == (20 if per_user_turn else 14)
    return price(api.bodies)


def costs(data):
    # With no required arguments to make up, the scripted calls are valid everywhere.
    tools = [
        tool.model_copy(
            update={"func": lambda **_: RESULT, "args_schema": tool.args_schema | {"required": []}}
        )
        for tool in data.tools
    ]
    index, names = ToolIndex(tools), [tool.name for tool in tools]
    theirs = BM25ToolRetriever()
    # Requests that both find at once, so that each makes the same five searches.
    found = {
        case.relevant[0]: case
        for case in data.cases
        if case.relevant[0] in [hit.tool.name for hit in theirs.retrieve(case.query, tools, None)]
        and case.relevant[0] in [hit.tool.name for hit in index.search(case.query, 2)]
    }
    shuffle = random.Random(0)
    samples = [shuffle.sample(list(found.values()), SEARCHES) for _ in range(CONVERSATIONS)]

    def ours(loading):
        return {"middleware": [ToolIndexMiddleware(ToolSearch(index, loading=loading))]}

    def langchain(**options):
        return {
            "tools": tools,
            "middleware": [ToolSearchMiddleware(searchable_tools=names, **options)],
        }

    contenders = {
        "ours (default)": (ours("auto"), "search_tools"),
        "ours, dispatch": (ours("dispatch"), "search_tools"),
        "ours, bind": (ours("bind"), "search_tools"),
        "LangChain (default)": (langchain(), "tool_search"),
        "LangChain, dispatch": (langchain(loading="dispatch"), "tool_search"),
        "all bound": ({"tools": tools}, None),
    }
    means = {
        name: [
            fmean(conversation(o, cases, each, s) for cases in samples) for each in (False, True)
        ]
        for name, (o, s) in contenders.items()
    }
    base = means["LangChain (default)"]
    table(
        "Cost: tokens at the full price / against LangChain's default",
        ["", "20 model turns", "20 user turns"],
        [[n, *((round(c), c / b) for c, b in zip(m, base, strict=True))] for n, m in means.items()],
    )


def prefetch(sets):
    rows = []
    for data in sets:
        search = ToolSearch(data.tools, prefetch=5)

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
    costs(next(each for each in sets if each.name == "livemcp"))
    prefetch([each for each in sets if each.name != "seal"])
