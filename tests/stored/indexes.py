"""An index with hints, and one with lessons. It uses only what every release documents.

To store a release's folders, run this with that release installed: `python indexes.py FOLDER`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from langchain_core.tools import StructuredTool

from langchain_toolsearch import ToolIndex

HINTS = {"open_ticket": ["IT support", "my zorblax is sulking"], "prod/wipe": ["frobnicate"]}
LESSONS = [
    ("my zorblax is sulking", "open_ticket"),
    ("the printer has a paper jam", "open_ticket"),
    ("frobnicate", "prod/wipe"),
]
LOCAL = {
    "send_email": "Send an email to a recipient.",
    "play_music": "Play a song or an album.",
    "open_ticket": "Report a problem to the help desk.",
}


def tool(name, description):
    schema = {"type": "object", "properties": {}}
    return StructuredTool(name=name, description=description, args_schema=schema, func=str)


def index_with(**options):
    index = ToolIndex([tool(*each) for each in LOCAL.items()], **options)
    for server in ("dev", "prod"):
        index.set_server(server, [tool("wipe", "Erase the database.")])
    return index


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as hinted, tempfile.TemporaryDirectory() as taught:
        index_with(path=hinted, hints=HINTS)
        index_with(path=taught).learn_all(LESSONS)
        for name, folder in {"hints-1": hinted, "lessons-1": taught}.items():
            shutil.make_archive(str(Path(sys.argv[1], name)), "xztar", folder)
