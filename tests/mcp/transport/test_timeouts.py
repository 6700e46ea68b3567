"""A stdio server that has stopped answering is restarted, and a slow one is not."""

from concurrent.futures import ThreadPoolExecutor

from langchain_toolsearch import MCPServers

from ...servers import connections, eventually, run


def test_three_timeouts_in_a_row_show_in_errors_and_restart_the_server(raw):
    server = raw("s", ["t"])
    with MCPServers(connections(server), call_timeout=0.3) as servers:
        for _ in range(3):
            assert servers.errors == {}
            assert "timed out" in run(servers.tools[0], seconds=600).text
        assert "stopped answering" in str(servers.errors["s"])
        eventually(lambda: not servers.errors)
        assert run(servers.tools[0]).status == "success"
    assert len(server.starts) == 2


def test_one_slow_call_that_holds_up_others_does_not_end_the_server(raw):
    server = raw("s", ["t"])
    with MCPServers(connections(server), call_timeout=2) as servers, ThreadPoolExecutor(4) as pool:
        results = [*pool.map(lambda _: run(servers.tools[0], seconds=600), range(4))]
        assert ["timed out" in each.text for each in results] == [True] * 4
        assert servers.errors == {}


def test_a_server_whose_answers_only_come_late_is_left_running(raw):
    server = raw("s", ["t"])
    with MCPServers(connections(server), call_timeout=0.1) as servers:
        for number in range(1, 5):
            assert "timed out" in run(servers.tools[0], seconds=0.5).text
            eventually(lambda n=number: server.methods.count("notifications/cancelled") == n)
        assert len(server.starts) == 1
