import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import NameResolver, StoredDataError

from ..samples import ROOT, VALID_NAME

HOSTILE = st.text(max_size=80) | st.sampled_from(
    ["search", "alt_1_search", "a.b", "a_b", "a", "b_c", "search_tools", "x" * 64, "x" * 65, "ok\n"]
)


def test_a_twin_gets_an_alias_for_good_with_one_warning(caplog):
    resolver = NameResolver()
    for _ in range(3):
        assert resolver.resolve("client-a", "search") == "search"
        assert resolver.resolve("client-b", "search") == "alt_1_search"
    assert len(caplog.records) == 1 and "client-b" in caplog.text


def test_prefix_style_keeps_ambiguous_pairs_apart():
    resolver = NameResolver(style="prefix")
    assert resolver.resolve("github", "search") == "github_search"
    assert (resolver.resolve("a_b", "c"), resolver.resolve("a", "b_c")) == ("a_b_c", "alt_1_a_b_c")


@given(st.lists(st.tuples(HOSTILE, HOSTILE)), st.sampled_from(["alt", "prefix"]))
def test_names_are_valid_distinct_and_stable(tools, style):
    resolver = NameResolver(style=style)
    names = {tool: resolver.resolve(*tool) for tool in tools}
    assert len(set(names.values()) - {"search_tools", "call_tool"}) == len(names)
    assert all(re.fullmatch(VALID_NAME, name) for name in names.values())
    assert {tool: resolver.resolve(*tool) for tool in reversed(tools)} == names


@given(st.lists(HOSTILE, unique=True))
def test_the_order_of_a_listing_does_not_matter(tools):
    assert NameResolver().resolve_all("s", tools) == NameResolver().resolve_all("s", tools[::-1])


def test_threads_never_share_a_name():
    resolver = NameResolver()
    with ThreadPoolExecutor(16) as pool:
        names = list(pool.map(lambda n: resolver.resolve(f"s{n % 200}", "search"), range(800)))
    assert len(set(names)) == 200 and names[:200] == names[600:]


def test_two_processes_share_a_memo(tmp_path):
    code = (
        "import json, sys; from langchain_toolsearch import NameResolver\n"
        "resolver = NameResolver(path=sys.argv[1])\n"
        "print(json.dumps([resolver.resolve(sys.argv[2], f't{n}') for n in range(150)]))"
    )
    path = tmp_path / "new" / "names.json"
    workers = {
        server: subprocess.Popen([sys.executable, "-c", code, path, server], stdout=-1, stderr=-3)
        for server in "ab"
    }
    names = {server: json.loads(worker.communicate()[0]) for server, worker in workers.items()}
    assert len({*names["a"], *names["b"]}) == 300
    reopened = NameResolver(path=path)
    assert [reopened.resolve("b", f"t{n}") for n in range(150)] == names["b"]


def test_a_memo_in_format_1_opens(tmp_path):
    resolver = NameResolver(path=shutil.copy(ROOT / "tests/stored/names-1.json", tmp_path))
    assert [resolver.resolve(s, "search") for s in "cba"] == [
        "alt_2_search",
        "alt_1_search",
        "search",
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\x00\xff",
        b'{"format": 1, "names": [["a", "s"',
        b'{"format": 1}',
        b'{"format": 2, "names": {}}',
        b'{"format": 1, "names": [["a", "s", "a"], ["a", "t", "a"]]}',
        b'{"format": 1, "names": [["not valid", "s", "a"]]}',
    ],
)
def test_a_damaged_memo_is_an_error_and_is_never_overwritten(tmp_path, content):
    path = tmp_path / "names.json"
    running = NameResolver(path=path)
    path.write_bytes(content)
    for action in (lambda: NameResolver(path=path), lambda: running.resolve("s", "t")):
        with pytest.raises(StoredDataError, match=r"names\.json"):
            action()
    assert path.read_bytes() == content


def test_a_name_given_before_an_earlier_server_listed_stays_in_doubt_until_it_has(tmp_path):
    def restarted():
        return NameResolver(path=tmp_path / "names.json")

    restarted().resolve_all("prod", ["run_sql", "deploy"], ahead=["staging"])
    assert restarted().rivals("deploy", awaited=["staging"]) == ("staging",)
    assert restarted().rivals("deploy", awaited=[]) == ()
    restarted().resolve_all("staging", ["run_sql"])
    assert restarted().rivals("deploy", awaited=["staging"]) == ()
    assert restarted().rivals("run_sql", awaited=[]) == ("staging",)
