"""`download`, and the start of an image that was built with it."""

import json
import os
import subprocess
import sys

import pytest

from langchain_toolsearch.index.vectors.model_files import MODEL_VARIABLE, REVISION

from ..samples import ROOT
from ..servers import on_posix
from . import command

# Prints what the real model embedded at the start and in the first search, and any use of a socket.
START = """
import json, sys
sockets, texts = [], []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        sockets.append(event)
        raise OSError("This test allows no network.")
sys.addaudithook(refuse)

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.vectors.local_model import _Encoder
from tests.samples import everyday, found
encode = _Encoder.encode
_Encoder.encode = lambda self, text: texts.append(text) or encode(self, text)

index = ToolIndex(everyday(), path=sys.argv[1], hints={"run_sql": ["zorblax"]})
at_start, texts[:] = texts[:], []
best = found(index, "mail boss")[0]
print(json.dumps({"start": at_start, "search": texts, "best": best, "sockets": sockets}))
"""


def started(index, **environment):
    done = subprocess.run(
        [sys.executable, "-c", START, str(index)],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def files_in(folder):
    return {each: each.stat().st_mtime_ns for each in folder.rglob("*") if each.is_file()}


@pytest.fixture
def no_cache(tmp_path):
    return {"HF_HUB_CACHE": str(tmp_path / "cache"), MODEL_VARIABLE: ""}


@pytest.mark.parametrize("place", ["cache", "folder"])
def test_with_it_and_a_stored_index_a_start_needs_no_network_and_embeds_nothing(
    tmp_path, no_cache, place
):
    image = no_cache | ({MODEL_VARIABLE: str(tmp_path / "folder")} if place == "folder" else {})
    done = command("download", **image)
    assert done.returncode == 0, done.stderr
    assert REVISION in done.stdout
    assert [each.name for each in tmp_path.iterdir()] == [place]
    assert len(started(tmp_path / "index", **image)["start"]) > 25

    assert started(tmp_path / "index", **image) == {
        "start": [],
        # The first search also embeds the fixed sentence that is the model's fingerprint.
        "search": ["Seven grey pebbles lay quietly beside the old wall.", "mail boss"],
        "best": "send_email",
        "sockets": [],
    }
    assert command("download", **image, HF_HUB_OFFLINE="1").returncode == 0


@on_posix
def test_other_users_can_read_what_an_image_was_built_with(tmp_path):
    umask = os.umask(0o022)
    try:
        done = command("download", tmp_path / "model")
        started(tmp_path / "index", **{MODEL_VARIABLE: str(tmp_path / "model")})
    finally:
        os.umask(umask)
    assert f"set {MODEL_VARIABLE}" in done.stdout
    for each in tmp_path.rglob("*"):
        needed = 0o005 if each.is_dir() else 0o004
        assert each.stat().st_mode & needed == needed, each
        assert not each.is_symlink()


def test_another_model_in_the_folder_is_left_alone(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    before = files_in(tmp_path)
    done = command("download", tmp_path)
    assert done.returncode == 2
    assert "another model" in done.stderr
    assert files_in(tmp_path) == before


def test_with_no_network_the_download_and_a_search_each_name_the_fix(tmp_path, no_cache):
    offline = no_cache | {"HF_HUB_OFFLINE": "1"}
    done = command("download", tmp_path / "model", **offline)
    assert done.returncode == 4
    assert "huggingface.co can be reached" in done.stderr
    (tmp_path / "tools.json").write_text('{"name": "find"}')
    done = command("search", tmp_path / "tools.json", "look", **offline)
    assert done.returncode == 4
    assert "langchain-toolsearch download" in done.stderr
