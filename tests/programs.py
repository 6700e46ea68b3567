"""A small shop whose tools programs can call, and what tests need to run those programs."""

from textwrap import dedent

import psutil
from langchain_core.tools import ToolException, tool

from langchain_toolsearch.code.checker import close_kept
from langchain_toolsearch.scripted import call

from .agents import by_keyword


def program(code):
    """A scripted call of `run_code`."""
    return call("run_code", code=dedent(code).strip())


def shop_tools(ran):
    """Each tool adds its name and its argument to `ran`."""

    @tool
    def list_orders(count: int):
        """List orders."""
        ran.append(("list_orders", count))
        return [{"id": at, "total": at * 10, "email": f"u{at}@example.com"} for at in range(count)]

    @tool
    def look(order: int):
        """Look at an order."""
        ran.append(("look", order))
        return {"id": order}

    @tool
    def refund(order: int):
        """Refund an order."""
        ran.append(("refund", order))
        return {"refunded": order}

    @tool
    def fail(order: int):
        """Always fail."""
        ran.append(("fail", order))
        raise ToolException(f"Order {order} is locked.")

    return [list_orders, look, refund, fail]


def shop(ran, *more, code=True, **options):
    """A search that has the shop's tools, and `more`, in every request."""
    return by_keyword([], always=[*shop_tools(ran), *more], code=code, **options)


def is_refund(tool, runtime):
    return tool.name == "refund"


def programs_running():
    close_kept()
    return sandboxes()


def sandboxes():
    """The processes of programs and of the type checker."""
    return [each for each in psutil.Process().children(recursive=True) if "monty" in each.name()]
