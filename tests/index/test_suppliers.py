from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.suppliers import suppliers
from langchain_toolsearch.index.tool_index import core_of


def test_a_tool_that_requires_an_id_brings_its_supplier():
    def refund_order(order_id: str):
        """Pay the money back."""

    def search_orders(text: str):
        """Search for orders."""

    index = ToolIndex([refund_order, search_orders], strategy="keyword")
    core = core_of(index)
    [found] = suppliers(core, core.catalog, "refund", index.search("refund"), None)
    assert (found.tool.name, found.argument) == ("search_orders", "order_id")
