"""The keys of an entry that limit its server. Each is honoured, or the server is refused."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from ...errors import ConfigError
from ...tools.valid_names import make_valid
from .values import Table, flag, folded, tool_names

TOOL_LISTS = {
    **dict.fromkeys(("includetools", "enabledtools", "allowedtools", "tools"), "include_tools"),
    **dict.fromkeys(
        ("excludetools", "disabledtools", "disallowedtools", "deniedtools", "blockedtools"),
        "exclude_tools",
    ),
}
EDITORS_READERS = (
    *("ListMcpResourcesTool", "ReadMcpResourceTool"),
    *("list_mcp_resources", "read_mcp_resource"),
)
"""The tools with which Claude Code and Gemini CLI reach resources, as our reader does."""
NO_SANDBOX = (
    'asks for a sandbox, which only its editor has. Put one in "command", and remove the key'
)
NO_PROMPT = (
    "asks before calls, which only its editor can do. Remove it, and guard the tools in your agent"
)
_ELSEWHERE = 'runs the server on another machine. Connect to it by "url", and remove the key'
_NO_HELPER = 'is a command that is not run here. Put its result in "headers", and remove the key'
_UNASKED = (None, "auto", "approve")
# Each key has the values that are harmless, and the reason why any other value is refused.
_UNSUPPORTED: dict[str, tuple[tuple[object, ...], str]] = {
    "sandboxEnabled": ((None, False, "false"), NO_SANDBOX),
    "sandbox": ((None, False, {}), NO_SANDBOX),
    "default_tools_approval_mode": (_UNASKED, NO_PROMPT),
    "experimental_environment": ((None, "local"), _ELSEWHERE),
    "environment_id": ((None, "local"), _ELSEWHERE),
    "headersHelper": ((None,), _NO_HELPER),
    "http_headers_helper": ((None,), _NO_HELPER),
}


@dataclass
class ToolLimits:
    """The tools of one server that are included and excluded, after all rules are applied."""

    warn: Callable[[str], None]
    included: list[str] | None = None
    excluded: list[str] = field(default_factory=list)

    def keep_only(self, tools: Iterable[str]) -> None:
        self.included = [t for t in tools if self.included is None or t in self.included]

    def exclude(self, tools: object, key: str) -> None:
        self.excluded += tool_names(tools, key)

    def needs_approval(self, tool: str, key: str) -> None:
        self.exclude([tool], key)
        self.warn(f'the tool {tool!r} is left out: "{key}" {NO_PROMPT}')

    def as_keys(self) -> dict[str, list[str]]:
        keys = {} if self.included is None else {"include_tools": self.included}
        return keys | ({"exclude_tools": [*dict.fromkeys(self.excluded)]} if self.excluded else {})


def reader_name(server: str) -> str:
    """Return the original name of the tool that we add to read this server's resources.

    MCP's tool names have no spaces, so it cannot be taken for one of the server's own tools. The
    model sees it with underscores. It holds the server's name so that readers need no aliases.
    """
    return f"read {server} resource"


def allows_reader(server: str, connection: Table, own_tools: Collection[object] = ()) -> bool:
    """True if a connection's tool lists let its server have a reader.

    The lists may spell the reader with underscores. If one of `own_tools` has that name, then
    including it does not include the reader.
    """
    name = reader_name(server)
    spelling, included = make_valid(name), connection.get("include_tools")
    if {name, spelling, *EDITORS_READERS}.intersection(connection.get("exclude_tools") or ()):
        return False
    return (
        included is None or name in included or (spelling in included and spelling not in own_tools)
    )


def is_off(entry: Table) -> bool:
    enabled = flag(entry.get("enabled"), "enabled", default=True)
    return not enabled or flag(entry.get("disabled"), "disabled")


def refuse_unsupported(entry: Table) -> None:
    for key, (harmless, reason) in _UNSUPPORTED.items():
        switched_off = key == "sandbox" and entry.get("sandboxEnabled") is False
        if entry.get(key) not in harmless and not switched_off:
            raise ConfigError(f'"{key}" {reason}')


def limit_by_entry(limits: ToolLimits, entry: Table) -> None:
    for key, value in entry.items():
        kind = TOOL_LISTS.get(folded(key))
        if key == "tools" and isinstance(value, dict):
            _limit_by_tool_settings(limits, value)
        elif kind == "exclude_tools":
            limits.exclude(value, key)
        elif kind and value not in (None, "*", ["*"]):
            limits.keep_only(tool_names(value, key))


def _limit_by_tool_settings(limits: ToolLimits, tools: Table) -> None:
    for tool, settings in tools.items():
        if not isinstance(settings, dict):
            raise ConfigError('"tools" must be a list of names, or hold an object for each tool')
        if is_off(settings):
            limits.exclude([tool], "tools")
        elif settings.get("approval_mode") not in _UNASKED:
            limits.needs_approval(tool, "approval_mode")
