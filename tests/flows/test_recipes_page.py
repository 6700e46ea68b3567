"""The code of docs/recipes.md runs on a real API and real skills. Only replies are scripted."""

import json
import re
import threading
from pathlib import Path

import pytest
import uvicorn
from fastapi import FastAPI, Request

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.scripted import call

from ..agents import find
from ..pages import blocks, last_text, run_blocks
from ..samples import EVERYDAY, ROOT, data_file, found
from ..servers import eventually, free_port, on_posix

SETUP, API_SERVER, OPENAPI, SKILLS = blocks(ROOT / "docs/recipes.md")


@pytest.fixture
def shop():
    app = FastAPI()
    app.state.seen = []

    @app.middleware("http")
    async def record(request: Request, answer):
        app.state.seen.append((request.method, request.url.path, request.headers["authorization"]))
        return await answer(request)

    @app.get("/orders/{number}", operation_id="get_order")
    def get_order(number: int):
        """Say where an order is."""
        return {"number": number, "place": "Rotterdam"}

    @app.delete("/orders/{number}", operation_id="cancel_order")
    def cancel_order(number: int):
        """Cancel an order."""

    port = free_port()
    server = uvicorn.Server(uvicorn.Config(app, port=port, log_level="error"))
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started)
    yield app, f"http://127.0.0.1:{port}"
    server.should_exit = True
    thread.join()


def test_an_operation_is_found_and_called_and_a_delete_waits(shop, tmp_path):
    app, url = shop
    (tmp_path / "openapi.json").write_text(json.dumps(app.openapi()))
    (tmp_path / "api_server.py").write_text(API_SERVER)
    replies = [find("locate order"), call("get_order", number=7), find("cancel order")]
    replies.append(call("cancel_order", number=7))
    paused = 'print(agent.get_state({"configurable": {"thread_id": "1"}}).interrupts)'
    settings = {"API_URL": url, "API_TOKEN": "made-up-token"}
    api, output = run_blocks([SETUP, OPENAPI, paused], tmp_path, replies, **settings)
    assert "get_order" in api.tools[0]
    assert "Rotterdam" in last_text(api.bodies[2])
    assert app.state.seen == [("GET", "/orders/7", "Bearer made-up-token")]
    assert "cancel_order" in output


def write_skill(root, name, description):
    (folder := root / name).mkdir(parents=True)
    header = f"---\nname: {name}\ndescription: >\n  {' '.join(description.split())}\n---\n"
    (folder / "SKILL.md").write_text(f"{header}The steps of {name}. See notes.md.\n", "utf-8")
    return folder


@pytest.fixture
def skills(tmp_path):
    """A folder of 301 skills, most of them near-twins of others, and one that is broken."""
    root = tmp_path / "skills"
    for name, description in EVERYDAY.items():
        for team in range(12):
            write_skill(root, f"{name.replace('_', '-')}-{team}", f"{description} For team {team}.")
    folder = write_skill(root, "pdf-forms", "Fill in the fields of a PDF: text, boxes, signatures.")
    (folder / "notes.md").write_text("Flatten it last.")
    (root / "broken").mkdir()
    (root / "broken" / "SKILL.md").write_text("It has no header.")
    return root


@pytest.fixture(scope="module")
def skill_tools():
    definitions = {}
    exec(SKILLS.partition("index.set_server")[0], definitions)
    return definitions["skill_tools"]


def test_a_skill_is_found_among_hundreds_and_read(skills, tmp_path):
    replies = [find("complete a form"), call("pdf-forms"), call("pdf-forms", file="notes.md"), "ok"]
    api, _ = run_blocks([SETUP, SKILLS], tmp_path, replies)
    assert api.tools[0] == ["search_tools", "pdf-forms"]
    assert "pdf-forms" in last_text(api.bodies[1])
    assert "The steps of pdf-forms" in last_text(api.bodies[2])
    assert last_text(api.bodies[3]) == "Flatten it last."


@on_posix
def test_a_skill_reads_only_its_own_text_files(skills, skill_tools, tmp_path):
    (outside := tmp_path / "outside.txt").write_text("Not for the model.")
    (skills / "pdf-forms" / "link.md").symlink_to(outside)
    (skills / "pdf-forms" / "logo.png").write_bytes(b"\x89PNG\xff")
    [tool] = [each for each in skill_tools(skills) if each.name == "pdf-forms"]
    for file in ["../../outside.txt", str(outside), "link.md", "logo.png", "missing.md", ".", "\0"]:
        assert re.fullmatch(r"That is not a text file.*|[a-z_]+", tool.invoke({"file": file}))


def test_most_requests_of_a_public_set_find_their_skill_among_five(skill_tools, tmp_path):
    def rows(file):
        return list(
            map(json.loads, Path(data_file("metatool", file)).read_text("utf-8").splitlines())
        )

    names = {}
    for row in rows("tools.jsonl"):
        names[row["id"]] = re.sub(r"[^a-z0-9]+", "-", row["name"].lower()).strip("-")
        write_skill(tmp_path, names[row["id"]], row["description"])
    index = ToolIndex()
    index.set_server("skills", skill_tools(tmp_path))
    cases = rows("queries.jsonl")[::4]
    hits = [names[case["relevant"][0]] in found(index, case["query"]) for case in cases]
    assert sum(hits) / len(hits) > 0.7
