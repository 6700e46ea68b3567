"""A smoke test with a real chat model: does it search, and then call what it found?

Usage: python -m benchmarks.live provider:name
"""

import sys

from langchain_core.messages import AIMessage
from langgraph.errors import GraphRecursionError

from langchain_toolsearch import ToolIndex, create_search_agent
from langchain_toolsearch.cli.models import load_model
from tests.samples import EVERYDAY, make

from .common import table

# Model-labelled.
REQUESTS = {
    "Convert 50 dollars to euros.": "convert_currency",
    "Translate 'good morning' into Dutch.": "translate_text",
    "Where is my parcel 123?": "track_parcel",
    "Play some jazz.": "play_music",
    "Get me a taxi to the station.": "order_taxi",
    "What does a share of ACME cost right now?": "stock_price",
    "Turn off the lights.": "lights_off",
    "Book me a hotel in Rome.": "book_hotel",
}
SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def attempt(agent, request, wanted):
    messages = []
    try:
        for state in agent.stream(
            {"messages": request}, {"recursion_limit": 6}, stream_mode="values"
        ):
            messages = state["messages"]
    except GraphRecursionError:
        pass
    calls = [call for each in messages if isinstance(each, AIMessage) for call in each.tool_calls]
    steps = "; ".join(f"{call['name']} {call['args']}" for call in calls) or messages[-1].text[:80]
    loaded = any(f"- {wanted}:" in each.text for each in messages)
    return [request, str(loaded), str(any(e.text == f"{wanted} ran" for e in messages)), steps]


if __name__ == "__main__":
    index = ToolIndex([make(name, text, schema=SCHEMA) for name, text in EVERYDAY.items()])
    agent = create_search_agent(load_model(sys.argv[1]), index)
    rows = [attempt(agent, *each) for each in REQUESTS.items()]
    table(sys.argv[1], ["request", "loaded", "ran", "calls"], rows)
