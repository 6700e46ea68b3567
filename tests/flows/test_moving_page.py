"""Each "before" and "after" of docs/moving.md runs. The model's replies are scripted."""

import json

from langchain_toolsearch.scripted import call

from ..pages import blocks, is_for_this_sdk, last_text, run_blocks
from ..samples import ROOT

SETUP, *EXAMPLES = blocks(ROOT / "docs/moving.md")
WEATHER, TIME = call("get_weather", city="Paris"), call("get_current_time", timezone="Europe/Paris")
SELECTED = json.dumps({"tools": ["get_weather"]})
# For each example in turn: the replies before the last, the tools that are bound in the first
# request that has any, and the last result that the model reads.
MOVES = {
    "tool search before": (
        [call("tool_search", query="weather"), WEATHER],
        {"tool_search"},
        "sunny",
    ),
    "tool search after": ([WEATHER], {"search_tools", "get_weather"}, "sunny"),
    "retriever": ([call("tool_search", query="umbrella"), WEATHER], {"tool_search"}, "sunny"),
    "selector before": ([SELECTED, WEATHER, SELECTED], {"get_weather", "send_email"}, "sunny"),
    "selector after": ([WEATHER], {"search_tools", "get_weather", "send_email"}, "sunny"),
    "bigtool before": (
        [call("retrieve_tools", query="weather")],
        {"retrieve_tools"},
        "get_weather",
    ),
    "bigtool after": ([WEATHER], {"search_tools", "get_weather"}, "sunny"),
    "adapters before": ([TIME], {"get_current_time", "convert_time"}, "Europe/Paris"),
    "adapters after": ([TIME], {"search_tools", "get_current_time", "convert_time"}, '"datetime"'),
}


def test_each_move_finds_its_tool_and_calls_it(tmp_path):
    examples = dict(zip(MOVES, EXAMPLES, strict=True))
    examples = {name: block for name, block in examples.items() if is_for_this_sdk(block)}
    replies = [reply for name in examples for reply in (*MOVES[name][0], "Done.")]
    api, _ = run_blocks([SETUP, *examples.values()], tmp_path, replies)
    start = 0
    for name in examples:
        calls, bound, result = MOVES[name]
        end = start + len(calls) + 1
        assert set(next(filter(None, api.tools[start:end]))) == bound, name
        assert result in last_text(api.bodies[end - 1]), name
        start = end
