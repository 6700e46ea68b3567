"""A FastMCP server over the generated tables of `bulk_tasks.py`. Usage: shop.py FOLDER

A deletion is only noted in the folder's `journal`, so that every run starts from the same tables.
"""

import json
import sys
from pathlib import Path

from fastmcp import FastMCP
from typing_extensions import TypedDict

FOLDER = Path(sys.argv[1])
TABLES = json.loads((FOLDER / "tables.json").read_text())
server = FastMCP("shop")
reads = server.tool(annotations={"readOnlyHint": True})


class Order(TypedDict):
    id: str
    customer: str
    date: str
    status: str
    total: int


class Customer(TypedDict):
    id: str
    name: str
    country: str


class Ticket(TypedDict):
    id: str
    subject: str
    priority: str
    assignee: str | None


class Page(TypedDict):
    tickets: list[Ticket]
    next_cursor: str | None


class Coupon(TypedDict):
    code: str
    percent: int
    expires: str


@reads
async def list_orders() -> list[Order]:
    """List all orders."""
    return TABLES["orders"]


@reads
async def list_customers() -> list[Customer]:
    """List all customers."""
    return TABLES["customers"]


@reads
async def list_tickets(cursor: str | None = None) -> Page:
    """List one page of support tickets. Pass its next_cursor to get the next page."""
    return TABLES["pages"][cursor or "first"]


@reads
async def list_coupons() -> list[Coupon]:
    """List all discount coupons."""
    return TABLES["coupons"]


@server.tool(annotations={"destructiveHint": True})
async def delete_coupon(code: str) -> str:
    """Delete a discount coupon."""
    with (FOLDER / "journal").open("a") as journal:
        print(code, file=journal)
    return f"Deleted {code}."


server.run(show_banner=False, log_level="ERROR")
