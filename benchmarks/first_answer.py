"""One start, for `start.py`: `python first_answer.py ours|peer TOOLS QUERY [FOLDER]`.

It prints the seconds from having the tools to the first answer. It uses only public names, so that
it runs on any checkout.
"""

import json
import sys
import time
from pathlib import Path

from langchain_core.tools import StructuredTool

from langchain_toolsearch import LocalEmbeddings

who, file, query, *folder = sys.argv[1:]
tools = [
    StructuredTool(
        name=each["name"],
        description=each["description"],
        args_schema=each["inputSchema"],
        metadata={"mcp": {"server": {"name": each["server"]}}},
    )
    for each in map(json.loads, Path(file).read_text().splitlines())
]
if who == "ours":
    from langchain_toolsearch import ToolIndex

    start = time.perf_counter()
    hits = ToolIndex(tools, path=folder[0] if folder else None).search(query)
else:
    from langchain.agents.middleware.tool_search import EmbeddingToolRetriever

    start = time.perf_counter()
    hits = EmbeddingToolRetriever(LocalEmbeddings()).retrieve(query, tools, None)
assert hits
print(time.perf_counter() - start)
