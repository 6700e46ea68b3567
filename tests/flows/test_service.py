"""The example service with two workers. Only the replies of the model's API are scripted."""

import asyncio
import json
import re
import signal
import socket
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from examples.service.database import open_database
from langchain_toolsearch.scripted import call

from ..conftest import ChromaServer
from ..deployment import SECRET, Deployment, events, signed_in
from ..providers.loopback import Loopback
from ..samples import ROOT
from ..servers import RawServer, eventually
from ..servers.postgres import Postgres, with_postgres

EXAMPLE = ROOT / "examples/service"
PAGE = ROOT / "docs/deployment.md"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        chroma = ChromaServer(folder / "chroma")
        stack.callback(chroma.stop)
        api = stack.enter_context(Loopback("openai", []))
        site = stack.enter_context(closing(Deployment(folder, postgres, chroma, api)))
        # Both start at once, on an empty database, an empty Chroma and no name memo.
        for worker in [site.launch(), site.launch()]:
            worker.started()
        yield site


@pytest.fixture
def one(site):
    return site.workers[0]


@pytest.fixture
def two(site):
    return site.workers[1]


@pytest.fixture
def launch(site):
    """Start a worker for this test alone."""
    yield lambda **settings: site.launch(**settings).started()
    for worker in site.workers[2:]:
        worker.kill()


@pytest.fixture
def thread():
    return str(uuid4())


def ask_to_delete(site, worker, thread, record=None, user="ann"):
    """Pause a thread before a deletion, by default of the record that is named as the thread is."""
    deletion = call("records_delete", name=record or thread)
    site.api.script([call("search_tools", query="delete a record"), deletion, "It is done."])
    [interrupt] = events(worker.send(thread, "Please get rid of it.", user))[-1]["interrupts"]
    return interrupt["id"]


def texts(worker, thread, user="ann"):
    return [message["text"] for message in worker.read(thread, user).json()["messages"]]


@with_postgres
class TestApproval:
    def test_one_worker_resumes_what_paused_on_the_other(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        [waiting] = two.read(thread).json()["interrupts"]
        [action] = waiting["request"]["action_requests"]
        assert (action["name"], action["args"]) == ("records_delete", {"name": thread})
        assert site.deletions(thread) == []

        assert events(two.resume(thread, interrupt)) == [
            {"type": "tool", "name": "records_delete", "status": "success"},
            {"type": "text", "text": "It is done."},
            {"type": "end", "interrupts": []},
        ]
        assert site.deletions(thread) == [two.process.pid]
        assert site.api.bodies[-1]["messages"][-1]["content"].count(f"Deleted {thread}.") == 1
        assert texts(one, thread) == ["Please get rid of it.", "It is done."]

    def test_a_rejected_call_does_not_run(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        assert events(two.resume(thread, interrupt, ["reject"]))[-1]["type"] == "end"
        assert site.deletions(thread) == []

    def test_approvals_that_arrive_together_run_the_call_once(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda each: each.resume(thread, interrupt), [one, two] * 3))
        assert sorted(each.status_code for each in answers) == [200, *[409] * 5]
        assert len(site.deletions(thread)) == 1

    def test_a_repeated_approval_does_not_answer_the_next_request(self, site, one, two, thread):
        first = ask_to_delete(site, one, thread)
        site.api.script([call("records_delete", name=f"next to {thread}")])
        assert events(two.resume(thread, first))[-1]["interrupts"]
        assert one.resume(thread, first).status_code == 409
        assert site.deletions(f"next to {thread}") == []

    def test_an_approval_with_nothing_paused_is_refused(self, one, thread):
        assert one.resume(thread, "0" * 32).status_code == 409
        assert one.read(thread).status_code == 404

    def test_a_new_message_withdraws_the_request(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        assert events(two.send(thread, "Never mind."))[-1] == {"type": "end", "interrupts": []}
        assert one.resume(thread, interrupt).status_code == 409
        assert site.deletions(thread) == []

    @pytest.mark.parametrize("decisions", [[], ["yes"], ["approve", "approve"]])
    def test_a_malformed_answer_leaves_the_request_open(self, site, one, two, thread, decisions):
        interrupt = ask_to_delete(site, one, thread)
        assert two.resume(thread, interrupt, decisions).status_code == 422
        events(two.resume(thread, interrupt))
        assert site.deletions(thread) == [two.process.pid]


@with_postgres
class TestClients:
    def test_nobody_reads_approves_or_continues_another_users_thread(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        assert two.read(thread, "bob").status_code == 404
        assert two.resume(thread, interrupt, user="bob").status_code == 409
        site.api.script(["Hello, Bob."])
        events(two.send(thread, "Hello.", "bob"))
        assert texts(one, thread, "bob") == ["Hello.", "Hello, Bob."]
        assert [each["id"] for each in one.read(thread).json()["interrupts"]] == [interrupt]
        assert site.deletions(thread) == []

    def test_a_request_needs_a_valid_token(self, one, thread):
        for headers in [{}, signed_in("ann", SECRET.upper()), signed_in("ann", lifetime=-60)]:
            assert one.http.get(f"/threads/{thread}", headers=headers).status_code == 401

    def test_streamed_text_stays_text(self, site, one, thread):
        text = 'a\n\ndata: {"type": "end"}\r\n\r\nevent: x\u2028<script>\0é'
        site.api.script([text])
        assert events(one.send(thread, text)) == [
            {"type": "text", "text": text},
            {"type": "end", "interrupts": []},
        ]
        assert texts(one, thread) == [text, text]

    def test_bad_input_is_refused(self, one, thread):
        assert one.send(thread, "").status_code == 422
        assert one.send(thread, "\ud800").status_code == 422
        assert one.send("not-a-uuid", "Hello.").status_code == 422
        assert one.send(thread, "a" * 200_001).status_code == 413

    def test_only_the_log_says_why_a_run_failed(self, site, one, two, thread):
        site.api.script([400, "Hello."])
        assert events(one.send(thread, "Hi.")) == [{"type": "error", "message": "The run failed."}]
        assert "A scripted failure." in one.log
        assert events(two.send(thread, "Hi again."))[-1]["type"] == "end"

    def test_only_the_model_reads_a_tools_error(self, site, one, thread):
        search = call("search_tools", query="read a record")
        site.api.script([search, call("records_read", name="x"), "I could not."])
        response = one.send(thread, "Show x.")
        assert {"type": "tool", "name": "records_read", "status": "error"} in events(response)
        assert "/srv/private" in json.dumps(site.api.bodies[-1])
        assert "/srv/private" not in response.text + one.read(thread).text

    def test_a_run_outlives_its_client_and_keeps_its_thread_locked(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        with site.flag("hold"):
            with one.resuming(thread, interrupt):
                eventually(lambda: site.deletions(thread))
            assert one.send(thread, "Hello?").status_code == 409
            assert two.send(thread, "Hello?").status_code == 409
        eventually(lambda: texts(two, thread) == ["Please get rid of it.", "It is done."])


@with_postgres
class TestWorkers:
    def test_a_call_is_not_repeated_after_its_worker_is_killed(self, site, one, launch, thread):
        interrupt, doomed = ask_to_delete(site, one, thread), launch()
        with site.flag("hold"), doomed.resuming(thread, interrupt):
            eventually(lambda: site.deletions(thread))
            doomed.kill()
        eventually(lambda: "not waiting" in one.resume(thread, interrupt).text)
        assert events(one.send(thread, "Did it work?"))[-1] == {"type": "end", "interrupts": []}
        assert "may or may not" in json.dumps(site.api.bodies[-1])
        assert site.deletions(thread) == [doomed.process.pid]

    def test_a_worker_that_is_told_to_stop_finishes_its_runs(self, site, one, launch, thread):
        interrupt, leaving = ask_to_delete(site, one, thread), launch()
        server = leaving.records_server()
        with site.flag("hold"):
            with leaving.resuming(thread, interrupt):
                eventually(lambda: site.deletions(thread))
            leaving.process.send_signal(signal.SIGTERM)
            eventually(lambda: "Waiting for application shutdown" in leaving.log)
        leaving.process.wait()
        assert f"Deleted {thread}." in json.dumps(site.api.bodies[-1])
        assert texts(one, thread)[-1] == "It is done."
        assert not server.is_running()

    def test_a_full_worker_turns_a_run_away(self, site, one, launch, thread):
        interrupt, worker = ask_to_delete(site, one, thread), launch(MAX_RUNS="1")
        with site.flag("hold"), worker.resuming(thread, interrupt):
            assert worker.send(uuid4(), "Hello.").status_code == 503
        eventually(lambda: texts(one, thread)[-1] == "It is done.")

    def test_a_run_whose_model_hangs_is_cancelled(self, site, one, launch, thread):
        with socket.create_server(("127.0.0.1", 0)) as silent:
            url = f"http://127.0.0.1:{silent.getsockname()[1]}"
            response = launch(OPENAI_BASE_URL=url, RUN_TIMEOUT="1").send(thread, "Hello.")
        assert events(response) == [{"type": "error", "message": "The run failed."}]
        site.api.script(["Hello."])
        assert events(one.send(thread, "Hello?"))[-1] == {"type": "end", "interrupts": []}

    async def test_workers_that_start_together_set_up_postgres_in_turn(self, site):
        async def start():
            async with open_database(site.postgres.url("fresh"), 1) as database:
                saver = await database.checkpointer()
                return await saver.aget({"configurable": {"thread_id": "1"}})

        site.postgres.execute("CREATE DATABASE fresh")
        assert await asyncio.gather(*(start() for _ in range(6))) == [None] * 6

    def test_a_later_worker_gives_clashing_tools_the_same_names(self, site, launch, tmp_path):
        """With their prefixes, both tools want the name `crm_eu_wipe`."""
        crm, crm_eu = RawServer(tmp_path, "crm", ["eu_wipe"]), RawServer(tmp_path, "eu", ["wipe"])
        entries = [("crm", crm.connection), ("crm_eu", crm_eu.connection)]
        for order in (entries, entries[::-1]):
            (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": dict(order)}))
            worker, thread = launch(MCP_CONFIG=str(tmp_path / "mcp.json")), uuid4()
            site.api.script([call("search_tools", query="wipe"), call("crm_eu_wipe"), "Wiped."])
            [interrupt] = events(worker.send(thread, "Go."))[-1]["interrupts"]
            events(worker.resume(thread, interrupt["id"]))
            worker.kill()
        assert (len(crm.calls), len(crm_eu.calls)) == (2, 0)

    def test_a_bad_setting_stops_the_start_and_shows_no_secret(self, site):
        worker = site.launch(JWT_SECRET="too-short")
        assert worker.process.wait() != 0
        assert "jwt_secret" in worker.log
        assert "too-short" not in worker.log


@with_postgres
class TestOperating:
    def test_a_worker_is_not_ready_while_a_required_server_is_dead(self, site, one, two):
        assert one.ready().json() == {
            "database": True,
            "servers": {"records": {"state": "ready", "tools": 2}},
        }
        with site.flag("broken"):
            one.records_server().kill()
            eventually(lambda: one.ready().status_code == 503)
            assert one.servers() == {"records": {"state": "failed", "tools": 2}}
            assert two.ready().status_code == 200
        eventually(lambda: one.ready().status_code == 200, 120)

    def test_a_paused_thread_outlasts_a_postgres_outage(self, site, one, two, thread):
        interrupt = ask_to_delete(site, one, thread)
        site.postgres.stop()
        try:
            assert one.ready().status_code == 503
            refusal = one.resume(thread, interrupt)
        finally:
            site.postgres.start()
        assert refusal.status_code == 503
        assert refusal.json() == {"detail": "The service is unavailable. Try again later."}
        for worker in (one, two):
            eventually(lambda worker=worker: worker.ready().status_code == 200)
            eventually(lambda worker=worker: worker.resume(thread, "none").status_code == 409)
        events(one.resume(thread, interrupt))
        assert site.deletions(thread) == [one.process.pid]
        assert "database-password" not in one.log

    def test_every_worker_applies_an_edit_of_the_config(self, site, one, two, thread, tmp_path):
        def both_have(*names):
            return all(set(worker.servers()) == set(names) for worker in (one, two))

        untouched = [one.records_server(), two.records_server()]
        garden = RawServer(tmp_path, "garden", ["water_tulips"])
        site.configure(garden=garden.connection, dead={"command": str(tmp_path / "missing")})
        try:
            for worker in (one, two):
                eventually(lambda w=worker: w.servers().get("garden", {}).get("state") == "ready")
                eventually(lambda w=worker: w.servers().get("dead", {}).get("state") == "failed")
                assert worker.ready().status_code == 200

            (site.folder / "mcp.json").write_text('{"mcpServers": {')
            eventually(lambda: all("not valid JSON" in each.log for each in (one, two)))
            assert both_have("records", "garden", "dead")
            search = call("search_tools", query="tulips")
            site.api.script([search, call("garden_water_tulips"), "Watered."])
            [interrupt] = events(one.send(thread, "Go."))[-1]["interrupts"]
            events(two.resume(thread, interrupt["id"]))
            assert len(garden.calls) == 1
        finally:
            site.configure()
            eventually(lambda: both_have("records"))
        assert [one.records_server(), two.records_server()] == untouched

    def test_runs_and_reloads_outlast_a_chroma_outage(self, site, one, two, thread, tmp_path):
        site.chroma.stop()
        try:
            site.configure(pond=RawServer(tmp_path, "pond", ["feed_fish"]).connection)
            eventually(lambda: all("Chroma failed" in each.log for each in (one, two)))
            events(two.resume(thread, ask_to_delete(site, one, thread)))
        finally:
            site.chroma.start()
            site.configure()
        eventually(lambda: list(one.servers()) == list(two.servers()) == ["records"])
        assert site.deletions(thread) == [two.process.pid]

    def test_a_requests_trace_has_its_tools_and_no_words(self, site, one, two, thread):
        def spans_in(trace):
            return {span["name"] for span in site.exported("spans") if span["traceId"] == trace}

        def trace_of(route):
            requests = [span for span in site.exported("spans") if span["name"] == route]
            return next((span["traceId"] for span in requests if thread in json.dumps(span)), None)

        events(two.resume(thread, ask_to_delete(site, one, thread, record="Smith's file")))
        asking = eventually(lambda: trace_of("POST /threads/{id}/messages"))
        approving = eventually(lambda: trace_of("POST /threads/{id}/resume"))
        assert {"prefetch_tools", "retrieval tools"} <= spans_in(asking)
        assert "execute_tool search_tools" in spans_in(asking)
        assert "execute_tool records_delete" not in spans_in(asking)
        assert "execute_tool records_delete" in spans_in(approving)
        eventually(lambda: "gen_ai.execute_tool.duration" in str(site.exported("metrics")))
        exported = str(site.exported("spans") + site.exported("metrics"))
        for private in ["get rid of", "delete a record", "Smith", "Bearer", "database-password"]:
            assert private not in exported

    def test_the_workers_keep_their_vectors_on_the_chroma_server(self, site):
        assert site.chroma.client().get_collection("tools").count() >= 2


def test_the_pages_code_is_the_examples_own():
    excerpts = re.findall(r"```\w+ title=\"(.+?)\"\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    assert len(excerpts) == len(re.findall(r"```(?:py|dockerfile)", PAGE.read_text("utf-8")))
    assert excerpts
    for file, code in excerpts:
        source = (EXAMPLE / file).read_text("utf-8")
        assert any(textwrap.indent(code, " " * depth) in source for depth in (0, 4, 8, 12)), code


def test_the_page_lists_every_setting():
    for name in re.findall(r"^    (\w+):", (EXAMPLE / "settings.py").read_text("utf-8"), re.M):
        assert f"| `{name.upper()}` |" in PAGE.read_text("utf-8")
