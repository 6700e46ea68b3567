"""A server's tool with a large result, and scripted replies that read the rest of it."""

import json
import re

from langchain_core.tools import StructuredTool

from langchain_toolsearch.scripted import call
from langchain_toolsearch.tools.origins import origin_metadata

from .agents import by_keyword

ROWS = [{"id": at, "city": "北京" if at == 170 else "Oslo"} for at in range(200)]
LINE = json.dumps(ROWS, ensure_ascii=False)


def dump(content=LINE, artifact=None, name="dump", instructions=None):
    """A tool that counts as a server's, and so has its result cut."""
    return StructuredTool.from_function(
        lambda: (content, artifact),
        name=name,
        description="Dump the rows.",
        response_format="content_and_artifact",
        metadata=origin_metadata("db", name, None, instructions, None),
    )


def cutting(*always, indexed=(), **options):
    return by_keyword(indexed, always=always or [dump()], **{"max_result": 500} | options)


def ids_in(messages):
    """The ids that the last lines of cut results name."""
    return [id_ for m in messages for id_ in re.findall(r'\[Cut at .*id="(\w+)"', m.text)]


def read(name="read_result", **arguments):
    """A scripted reply that reads the latest cut result."""
    return lambda request: call(name, id=ids_in(request.messages)[-1], **arguments)


def read_in_program(code):
    """A scripted program in which `whole` is the latest cut result."""

    def reply(request):
        first = f"whole = await read_result(id={ids_in(request.messages)[-1]!r})"
        return call("run_code", code=f"{first}\n{code}")

    return reply


def read_on(request):
    """A scripted reply that does what the last result's last line says, until the end."""
    found = re.search(r'(\w+)\(id="(\w+)", offset=(\d+)\)', request.messages[-1].text)
    return call(found[1], id=found[2], offset=int(found[3])) if found else "ok"


def without_last_line(result):
    return result.text.rpartition("\n[")[0]
