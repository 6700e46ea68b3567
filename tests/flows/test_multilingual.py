"""It needs torch, so it runs only where `langchain-huggingface[full]` is installed."""

import json

import pytest

from langchain_toolsearch import ToolIndex, evaluate

from ..cli import command
from ..samples import EVERYDAY, MULTILINGUAL, everyday
from ..servers import listed

pytest.importorskip("sentence_transformers")
huggingface = pytest.importorskip("langchain_huggingface")


def test_in_code():
    index = ToolIndex(everyday(), embeddings=huggingface.HuggingFaceEmbeddings(model=MULTILINGUAL))
    cases = [("预订酒店房间", "book_hotel"), ("pon una canción", "play_music")]
    assert evaluate(index, cases).hit_at_1 == 1


def test_on_the_command_line(tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps([listed(*each) for each in EVERYDAY.items()]))
    options = ["--json", "--embeddings", f"huggingface:{MULTILINGUAL}"]
    report = json.loads(command("search", tmp_path / "tools.json", "预订酒店房间", *options).stdout)
    assert report["hits"][0]["name"] == "book_hotel" and not report["doubtful"]
