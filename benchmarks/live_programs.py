"""A smoke test with a real chat model: does it write a program, and does the program work?

Usage: python -m benchmarks.live_programs provider:name [--tasks N]
"""

import argparse
import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from typing_extensions import TypedDict

from langchain_toolsearch import ToolIndex, ToolIndexMiddleware, ToolSearch
from langchain_toolsearch.cli.models import load_model

from .common import table

TRIES, MODEL_CALLS = 3, 5
INSTRUCTION = """Do each task with one call of run_code, whose program prints the answer. Example:
<tool_call>
{"name": "run_code", "arguments": {"code": "text = await read_note(name='todo'); print(text[:9])"}}
</tool_call>
The tools need no import."""
FROM_TEXT = "from_text_"
# Model-labelled. No tool returns an answer itself, so a program must work each one out.
TASKS = {
    "How many orders are there?": 7,
    "What is the sum of the prices of apple and pear?": 55,
    "What is the total quantity of all orders?": 135,
    "How many orders have a quantity over 15?": 4,
    "What is the total quantity that Ada ordered?": 52,
    "What is the value of all orders, as quantity times price?": 4158,
    "How many words are in the note named plan?": 9,
    "How many different customers have orders?": 3,
    "What is the highest price minus the lowest, among the ordered items?": 18,
    "Add up the prices of apple, kiwi and plum. Count an unknown item as 0.": 64,
}
PRICES = {"apple": 23, "pear": 32, "plum": 41}
NOTES = {"plan": "Buy more plums before the market closes on Friday"}
ORDERS = [
    ("Ada", "apple", 12),
    ("Bo", "pear", 20),
    ("Ada", "plum", 14),
    ("Cy", "apple", 31),
    ("Bo", "plum", 11),
    ("Ada", "pear", 26),
    ("Cy", "pear", 21),
]


class Order(TypedDict):
    customer: str
    item: str
    quantity: int


def look_up(entries, name):
    if name not in entries:
        raise ToolException(f"There is no {name}.")
    return entries[name]


@tool
def list_orders() -> list[Order]:
    """List the orders. Each has a customer, an item and a quantity."""
    return [Order(customer=name, item=item, quantity=number) for name, item, number in ORDERS]


@tool
def get_price(item: str) -> int:
    """Get an item's price. Fails for an unknown item."""
    return look_up(PRICES, item)


@tool
def read_note(name: str) -> str:
    """Read a note's text."""
    return look_up(NOTES, name)


@wrap_model_call
def take_a_call_from_text(request, handler):
    """A small model may write its call as text. This test is about the program in it."""
    response = handler(request)
    reply = response.result[-1]
    if not reply.tool_calls and (start := re.search(r'\{"code":', reply.text)):
        with suppress(ValueError):
            arguments, _ = json.JSONDecoder().raw_decode(reply.text, start.start())
            call = {"name": "run_code", "args": arguments, "id": FROM_TEXT + uuid.uuid4().hex}
            return AIMessage("", tool_calls=[call])
    return response


@dataclass
class Attempt:
    request: str
    answer: int
    programs: list[tuple[str, ToolMessage]] = field(default_factory=list)
    last_reply: str = ""

    def is_right(self, result):
        numbers = re.findall(r"\d+(?:\.\d+)?", result.text)
        return result.status != "error" and self.answer in map(float, numbers)

    @property
    def marks(self):
        """Whether there was a program, it was a real call, it ran, and any was right."""
        results = [result for _, result in self.programs[:TRIES]]
        has_run = bool(results) and results[0].status != "error"
        is_a_call = bool(results) and not results[0].tool_call_id.startswith(FROM_TEXT)
        return [bool(results), is_a_call, has_run, any(map(self.is_right, results))]


def attempt(agent, request, answer):
    """Run the agent until a program is right, or the model has had its tries."""
    made, calls, replies = Attempt(request, answer), {}, 0
    start = {"messages": f"{request} Call run_code."}
    seen = 1
    for state in agent.stream(start, stream_mode="values"):
        new, seen = state["messages"][seen:], len(state["messages"])
        for message in new:
            if message.type == "ai":
                replies += 1
                calls = {each["id"]: each for each in message.tool_calls}
                steps = [f"{each['name']} {each['args']}" for each in calls.values()]
                made.last_reply = "; ".join(steps) or message.text
            elif (each := calls.get(message.tool_call_id)) and each["name"] == "run_code":
                made.programs.append((str(each["args"].get("code", each["args"])), message))
        is_over = made.marks[-1] or len(made.programs) >= TRIES or replies >= MODEL_CALLS
        if is_over and state["messages"][-1].type == "tool":
            break
    return made


def show_failures(made):
    if not made.programs:
        print(f"\n{made.request}\nThe model wrote no program. It said: {made.last_reply!r}")
    for code, result in made.programs:
        if not made.is_right(result):
            print(f"\n{made.request} The answer is {made.answer}.\n```python\n{code}\n```")
            print(f"The model read:\n```\n{result.text}\n```")


def run(model, title, tasks=None):
    tools = [
        each.model_copy(update={"handle_tool_error": True})
        for each in (list_orders, get_price, read_note)
    ]
    search = ToolSearch(ToolIndex(tools, strategy="keyword"), always=tools, code=True, prefetch=0)
    middleware, attempts = [ToolIndexMiddleware(search), take_a_call_from_text], []
    agent = create_agent(model, system_prompt=INSTRUCTION, middleware=middleware)
    for request, answer in list(TASKS.items())[:tasks]:
        attempts.append(made := attempt(agent, request, answer))
        show_failures(made)
        print(f"\nTask {len(attempts)} is {'right' if made.marks[-1] else 'wrong'}.", flush=True)
    rows = [[each.request, *("yes" if mark else "no" for mark in each.marks)] for each in attempts]
    totals = [sum(column) for column in zip(*(each.marks for each in attempts), strict=True)]
    table(
        title,
        [
            "request",
            "wrote a program",
            "as a real call",
            "its first program ran",
            f"right within {TRIES} tries",
        ],
        [*rows, ["all", *(f"{total} of {len(attempts)}" for total in totals)]],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.live_programs", description=__doc__.splitlines()[0]
    )
    parser.add_argument("model", help="provider:name")
    parser.add_argument(
        "--tasks", type=int, choices=range(1, len(TASKS) + 1), metavar="N", help="the first N only"
    )
    options = parser.parse_args()
    try:
        chosen = load_model(options.model)
    except ValueError as error:
        parser.error(str(error).replace("--model", "The model"))
    run(chosen, options.model, options.tasks)
