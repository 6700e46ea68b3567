"""`demo --code`: a task that must read many commits, done by a program and by direct calls."""

import io
import re
import subprocess
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.messages.utils import count_tokens_approximately

from ..agent.graph import create_search_agent
from ..agent.tool_search import ToolSearch
from ..index.tool_index import ToolIndex
from ..scripted import Request, ScriptedModel, call
from ..tools.tokens import estimate_tokens
from ..tools.valid_names import RUN_CODE, SEARCH_TOOL
from .output import say
from .transcript import show_bound, show_run

_WEEKS = 60
_PRODUCTS = 200
_TULIP_WEEKS = (11, 34, 52)
_MAX_STEPS = 24
_COMMIT = r"\b[0-9a-f]{40}\b"
_SEARCH = call(SEARCH_TOOL, query="show the commit log and a commit's contents", server="shop")
_PROGRAM = r"""import asyncio, re

repo = {repository!r}
log = await git_log(repo_path=repo, max_count=100)
commits = re.findall(r"{commit}", log)
diffs = await asyncio.gather(*[git_show(repo_path=repo, revision=c) for c in commits])
for commit, diff in zip(commits, diffs):
    if prices := re.findall(r"^[-+]tulips,(\S+)", diff, re.MULTILINE):
        print(commit[:7], " -> ".join(prices))
"""


def show_a_program(model: Any, index: ToolIndex, shop: Path) -> None:
    """Show the model, or else a stand-in, at work with programs. Compare that with direct calls."""
    _add_price_history(shop)
    question = (
        f"Which commits on the shop server set the price of tulips? Its repository is {shop}, "
        f"and has {_WEEKS} weeks of prices."
    )
    say(question, label="user")
    program = call(RUN_CODE, code=_PROGRAM.format(repository=str(shop), commit=_COMMIT))
    stand_in = ScriptedModel(replies=[_SEARCH, program, _repeat_output])
    costs = _input_tokens(model or stand_in, ToolSearch(index, prefetch=0, code=True), question)
    with redirect_stdout(io.StringIO()):
        direct = _input_tokens(_direct_caller(shop), ToolSearch(index, prefetch=0), question)
    saved = 1 - sum(costs) / sum(direct)
    say()
    say(
        f"{abs(saved):.0%} {'fewer' if saved >= 0 else 'more'} input tokens (estimated): "
        f"{sum(costs):,} in {len(costs)} requests,\n"
        f"against {sum(direct):,} in {len(direct)} when a scripted stand-in reads each commit by a "
        "direct call",
        label="cost",
    )


def _input_tokens(model: Any, search: ToolSearch, question: str) -> list[int]:
    """Show a run, and return the tokens of the tools and messages in each of its requests."""
    costs = []

    def before_request(state: dict[str, Any]) -> None:
        tools = search.tools_for(state)
        definitions = sum(map(estimate_tokens, tools))
        show_bound(tools, definitions)
        costs.append(definitions + count_tokens_approximately(state["messages"]))

    agent, start = create_search_agent(model, search), {"messages": [("user", question)]}
    show_run(agent, start, {"recursion_limit": _MAX_STEPS}, before_request)
    return costs


def _repeat_output(request: Request) -> str:
    return f"(scripted) The program found: {'; '.join(request.messages[-1].text.splitlines())}"


def _direct_caller(shop: Path) -> ScriptedModel:
    """Return a stand-in that asks for all commits in one turn, and so makes few requests."""

    def read_each_commit(request: Request) -> list[ToolCall]:
        commits = re.findall(_COMMIT, request.messages[-1].text)
        return [call("git_show", repo_path=str(shop), revision=each) for each in commits]

    read_log = call("git_log", repo_path=str(shop), max_count=100)
    return ScriptedModel(replies=[_SEARCH, read_log, read_each_commit, "Done."])


def _add_price_history(shop: Path) -> None:
    """Commit a price list for each week. Its message does not say which prices changed."""
    git = ["git", "-C", str(shop)]
    branch = subprocess.check_output([*git, "symbolic-ref", "HEAD"], text=True).strip()
    cents, stream = {}, [f"reset {branch}", f"from {branch}^0"]
    for week in range(1, _WEEKS + 1):
        for number in range(week % 20, _PRODUCTS, 20):
            cents[f"bulb-{number:03}"] = 100 + number + week
        if week in _TULIP_WEEKS:
            cents["tulips"] = 400 + 5 * week
        prices = "".join(f"{name},{cents[name] / 100:.2f}\n" for name in sorted(cents))
        message = f"Update the prices for week {week}"
        stream += [f"commit {branch}", "committer demo <demo@example.com> now"]
        stream += [f"data {len(message)}", message]
        stream += ["M 644 inline prices.csv", f"data {len(prices)}", prices]
    importing = [*git, "fast-import", "--quiet", "--date-format=now"]
    subprocess.run(importing, input="\n".join(stream).encode(), check=True)
    subprocess.run([*git, "reset", "-q", "--hard"], check=True)
