"""A turn that was under way when the middleware was added, so that nothing was offered for it."""

from dataclasses import replace

from langchain_core.tools import BaseTool

from ...index.documents import Document, same_tool
from ...index.lookup import Lookup
from ...search import prompts
from ...search.calls import Call
from ...search.thread import ThreadTools
from ...tools.binding import Binding


def adopted(call: Call, tools: ThreadTools, own: BaseTool | None) -> Call:
    """The call with the one tool that it can have meant. `own` is the agent's of that name."""
    documents = _called(tools.view.catalog, call.name)
    sources = [each.tool for each in documents]
    if given := tools.search.always.get(call.name):
        documents, sources = [], [given.source]
    if own is not None:
        documents, sources = [], [each for each in sources if same_tool(each, own)][:1]
        if not sources:
            return call
    if not sources or not any(map(tools.allows, sources)):
        return replace(call, refusal=prompts.say(prompts.UNKNOWN, call.name))
    # A server that has not listed may have been the one to offer that name.
    unlisted = {*tools.view.down, *tools.view.signed_out} - set(tools.servers())
    if len(sources) > 1 or (unlisted and any(each.origin.server for each in documents)):
        return replace(call, refusal=prompts.say(prompts.MAY_HAVE_CHANGED, call.name))
    return replace(call, binding=Binding(call.name, sources[0]))


def _called(catalog: Lookup, name: str) -> list[Document]:
    """Other clients give a tool its server's name for it, or put the server and `_` before that."""
    paths = [f"{name[:at]}/{name[at + 1 :]}" for at, letter in enumerate(name) if letter == "_"]
    found = (each for key in (name, *paths) for each in catalog.find(key))
    return list(dict.fromkeys([*catalog.namesakes(name), *found]))
