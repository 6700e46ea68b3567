"""No duplicate name, no name that changes its meaning, no call to the wrong server."""

import asyncio
import re
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from langchain_toolsearch import MCPServers, NameResolver, ToolIndex, origin

from ..samples import VALID_NAME, make
from ..servers import RawServer, reached, run, running_servers

LABELS = st.sampled_from(["a", "a_b", "a.b", "服务"])
TOOLS = st.lists(
    st.sampled_from(
        [
            *["search", "alt_1_search", "Search", "search_tools", "call_tool", "local", "b_c", "c"],
            *["a.b", "a/b", "a_b", "", " ", "21st", "天气", "x" * 99 + "1", "x" * 99 + "2", "ok\n"],
        ]
    ),
    unique=True,
    max_size=6,
)


class Promise(RuleBasedStateMachine):
    style = "alt"

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.local = make("local")
        self.live, self.offered, self.meanings = {}, {}, {}
        self.open([])

    def open(self, labels):
        self.index = ToolIndex([self.local], strategy="keyword")
        resolver = NameResolver(style=self.style, path=Path(self.folder.name, "names.json"))
        connections = {label: self.live[label].connection for label in labels}
        self.servers = MCPServers(connections, index=self.index, resolver=resolver).__enter__()

    def teardown(self):
        self.servers.__exit__()
        self.folder.cleanup()
        assert running_servers() == []

    @rule(label=LABELS, tools=TOOLS)
    def add_server_or_change_its_list(self, label, tools):
        self.offered[label] = tools
        if label in self.live:
            self.live[label].set(tools)
            asyncio.run(self.servers.refresh())
        else:
            self.live[label] = RawServer(self.folder.name, label, tools)
            asyncio.run(self.servers.add(label, self.live[label].connection))

    @precondition(lambda self: self.live)
    @rule(data=st.data(), restart=st.booleans())
    def drop_or_restart_server(self, data, restart):
        label = data.draw(st.sampled_from(sorted(self.live)))
        if restart:
            self.live[label].kill()
            asyncio.run(self.servers.refresh())
        else:
            del self.live[label], self.offered[label]
            asyncio.run(self.servers.remove(label))

    @precondition(lambda self: self.live)
    @rule(data=st.data())
    def restart_the_client_in_another_order(self, data):
        self.servers.__exit__()
        self.open(data.draw(st.permutations(sorted(self.live))))

    @invariant()
    def the_promise_holds(self):
        tools = self.servers.tools
        expected = [(label, name) for label, names in self.offered.items() for name in names]
        assert sorted(map(origin, tools)) == sorted(expected)
        assert len(self.index) == len(tools) + 1 and self.index.get("local") is self.local
        for tool in tools:
            assert re.fullmatch(VALID_NAME, tool.name) and tool.name != "search_tools"
            meaning = self.meanings.setdefault(tool.name, origin(tool))
            assert reached(run(self.index.get(tool.name))) == meaning
        assert len(set(self.meanings.values())) == len(self.meanings)


class PrefixPromise(Promise):
    style = "prefix"


TestAlt, TestPrefix = Promise.TestCase, PrefixPromise.TestCase
TestAlt.settings = TestPrefix.settings = settings(max_examples=10, stateful_step_count=15)
