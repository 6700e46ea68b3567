"""No guarded call runs unasked, and no call runs twice, however an agent is put together."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.tools import StructuredTool
from langgraph.types import Command, interrupt

from langchain_toolsearch import NameResolver, ToolIndex, ToolSearch, origin

from ..agents import BUILDERS, Driver, load, use

ORIGINALS = ["wipe", "alt_1_wipe", "a_wipe", "a.b", "call_tool"]
ORIGINS = [(server, name) for server in "ab" for name in ORIGINALS]


def tool_of(server, name, ran):
    def run(serial, pauses):
        if pauses:
            interrupt("a tool's own question")
        ran.append((serial, (server, name)))
        return "done"

    return StructuredTool(name=name, description="Act.", args_schema={"type": "object"}, func=run)


def answer(request, verdict, approved):
    """Decides about each call in a request, and notes those that it approves."""

    def decide(action):
        serial = action["args"]["serial"]
        if not verdict():
            return {"type": "reject"}
        approved[serial] += 1
        return {"type": "approve"}

    if isinstance(request, str):
        return "yes"
    if "action_requests" in request:
        return {"decisions": [decide(action) for action in request["action_requests"]]}
    return decide(request)


@settings(max_examples=150)
@given(
    data=st.data(),
    kind=st.sampled_from([*BUILDERS, "middleware"]),
    mode=st.sampled_from(["sync", "async"]),
    loading=st.sampled_from(["bind", "dispatch"]),
    style=st.sampled_from(["alt", "prefix"]),
    origins=st.lists(st.sampled_from(ORIGINS), min_size=2, max_size=5, unique=True),
)
def test_no_guarded_call_runs_unasked_and_none_runs_twice(
    data, kind, mode, loading, style, origins
):
    ran, approved = [], Counter()
    index = ToolIndex(strategy="keyword", resolver=NameResolver(style=style))
    for server in data.draw(st.permutations("ab")):
        index.set_server(server, [tool_of(*each, ran) for each in origins if each[0] == server])
    meaning = {tool.name: origin(tool) for tool in index}
    names = sorted(meaning)
    some_names = st.sets(st.sampled_from(names + ORIGINALS), max_size=2)

    gated, guarded, barred, options = data.draw(some_names), set(), set(), {}
    if kind == "middleware":
        guarded, barred = data.draw(some_names), data.draw(some_names)
        asking = data.draw(st.sampled_from(["batched", "per_call"]))
        others = [HumanInTheLoopMiddleware(dict.fromkeys(guarded, True), interrupt_mode=asking)]
        others += [
            ToolCallLimitMiddleware(tool_name=name, thread_limit=0) for name in sorted(barred)
        ]
        others, place = data.draw(st.permutations(others)), data.draw(st.integers(0, len(others)))
        options = {"before": others[:place], "after": others[place:]}
    policy = (lambda tool, runtime: origin(tool).name in gated) if gated else None

    calls = st.lists(st.tuples(st.sampled_from(names), st.booleans()), min_size=1, max_size=3)
    made, replies = [], [load(*names)]
    for turn in data.draw(st.lists(calls, min_size=1, max_size=2)):
        replies.append(
            [use(loading, n, serial=len(made) + at, pauses=p) for at, (n, p) in enumerate(turn)]
        )
        made += [name for name, _ in turn]

    search = ToolSearch(index, loading=loading, needs_approval=policy)
    run = Driver(kind, mode, search, [*replies, "ok"], **options).run()
    while waiting := run.output.get("__interrupt__"):
        request = data.draw(st.sampled_from(sorted(waiting, key=lambda each: str(each.value))))
        reply = answer(request.value, lambda: data.draw(st.booleans()), approved)
        if data.draw(st.booleans()):
            run.run(None)
        run.run(Command(resume={request.id: reply}))

    assert run.output["messages"][-1].text == "ok"
    assert len(ran) == len(dict(ran))
    for serial, name in enumerate(made):
        original = meaning[name].name
        needed = (original in gated) + bool({name, original} & guarded)
        may_run = approved[serial] >= needed and name not in barred
        assert dict(ran).get(serial) == (meaning[name] if may_run else None)
