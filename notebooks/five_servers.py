"""The MCP servers of notebook 3. `python five_servers.py crm` runs one, with ten tools."""

import sys

from mcp.server.fastmcp import Context, FastMCP

RECORDS = {
    "crm": "customer",
    "wiki": "page",
    "tickets": "ticket",
    "shop": "order",
    "hr": "employee",
}
ACTIONS = ["get", "create", "update", "delete", "archive", "export", "count", "share"]

name = sys.argv[1]
record = RECORDS[name]
server = FastMCP(name, log_level="ERROR")


def offer(tool: str, description: str) -> None:
    def run(text: str) -> str:
        return f"The {name} server ran {tool}({text!r})."

    server.add_tool(run, name=tool, description=description)


async def enable_reports(ctx: Context) -> str:
    offer("monthly_report", f"Build the monthly {record} report.")
    await ctx.session.send_tool_list_changed()
    return "Reports are on."


offer("search", "Search the records.")
for action in ACTIONS:
    offer(f"{action}_{record}", f"{action.capitalize()} {record} records.")
server.add_tool(enable_reports, description="Switch on the reporting tools.")
server.run()
