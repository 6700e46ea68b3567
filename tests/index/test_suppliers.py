"""The catalogs here, and the suppliers that they should give, are model-labelled."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_toolsearch import ToolIndex
from langchain_toolsearch.index.core import Hit
from langchain_toolsearch.index.suppliers import MAX_SUPPLIERS, suppliers
from langchain_toolsearch.index.supply import candidates
from langchain_toolsearch.index.tool_index import core_of
from langchain_toolsearch.index.user_catalog import Need
from langchain_toolsearch.tools.origins import origin_metadata

from ..samples import Watched, make
from .test_user_catalog import Source

TEXT = {"type": "string"}


def requiring(**properties):
    """An object schema that requires each property. A text stands for a described string."""
    schemas = {
        name: TEXT | {"description": value} if isinstance(value, str) else value
        for name, value in properties.items()
    }
    return {"type": "object", "properties": schemas, "required": list(properties)}


def tool(name, description="", schema=None, *, server="api", output=None, **annotations):
    metadata = origin_metadata(server, name, output_schema=output) if server else {}
    return make(name, description, schema=schema, metadata=metadata | annotations)


def found(index, *hits, query="do it", allow=None, catalog=None):
    core = core_of(index)
    catalog = catalog or core.catalog
    ranked = [Hit(catalog.by_name[name].tool, 1.0) for name in hits]
    return suppliers(core, catalog, query, ranked, allow)


def brought(needer, *others, **options):
    index = ToolIndex([needer, *others], strategy="regex")
    return [each.tool.name for each in found(index, needer.name, **options)]


REFUND = tool("refund", schema=requiring(order_id=""))


@pytest.mark.parametrize("strategy", ["keyword", "regex", "hybrid", "vector"])
def test_a_hit_that_requires_an_id_brings_its_supplier_and_embeds_nothing(strategy):
    def refund_payment(order_id: str):
        """Pay the money back."""

    def search_orders(text: str):
        """Search for orders."""

    model = Watched()
    index = ToolIndex([refund_payment, search_orders], strategy=strategy, embeddings=model)
    core, hits = core_of(index), index.search("refund", k=1)
    before = repr(vars(model))
    [supplier] = suppliers(core, core.catalog, "refund", hits, None)
    assert (supplier.tool.name, supplier.argument) == ("search_orders", "order_id")
    assert supplier.needed_by is hits[0].tool
    assert repr(vars(model)) == before


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        *(
            ("act", requiring(**{spelling: ""}))
            for spelling in [
                *("order_id", "orderId", "orderID", "order-id", "OrderId", "idOrder", "orderIds"),
                *("order_uuid", "order_gid", "orderIdOrKey", "parent_order_id", "order_id__path"),
            ]
        ),
        ("act", requiring(order_ids={"type": "array", "items": TEXT})),
        ("act", requiring(id="The [Acme ID](https://acme.test/customer-ids) of the order.")),
        ("act", requiring(ids="A comma-separated list of order IDs.")),
        ("act", requiring(uri="The item to pack. It must be a parcel or an order URI.")),
        ("act", requiring(order="The ID of the order.")),
        ("act", requiring(purchase="Order ID to act on.")),
        ("act", requiring(order_number="The number that identifies the order.")),
        ("ship_order", requiring(order_key="")),
        ("act", requiring(order_key="The shop's order key, such as AB-1.")),
        ("PostOrdersOrderPay", requiring(order="")),
        ("ship_order", requiring(recordId="The ID of the order record.")),
        ("ship_order", requiring(key="The order key, such as AB-1.")),
        ("ship_customer_order", requiring(id="")),
        ("get_order_customers", requiring(uuid="")),
        ("GET_orders_id_customer", requiring(id="The Acme ID.")),
        ("ship_orders_customer", requiring(ids="")),
        ("act", requiring(body=requiring(order_id=""))),
        ("act", requiring(order=requiring(id=""))),
        ("act", requiring(body={"$ref": "#/$defs/B"}) | {"$defs": {"B": requiring(orderId="")}}),
        ("act", {"allOf": [requiring(lines={"type": "array", "items": requiring(order_id="")})]}),
    ],
    ids=str,
)
def test_ids_as_schemas_spell_them(name, schema):
    others = tool("list_orders"), tool("list_customers")
    assert brought(tool(name, schema=schema), *others) == ["list_orders"]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"order_id": TEXT}},
        {"properties": {"filter": requiring(order_id="")}},
        requiring(order_id={"enum": ["first", "last"]}),
        requiring(order_id={"type": "boolean"}),
        requiring(order="Ascending or descending."),
        requiring(order="The ID or name of the order."),
        requiring(order_key="The column to sort by."),
    ],
    ids=str,
)
def test_other_arguments_bring_nothing(schema):
    assert brought(tool("act", schema=schema), tool("list_orders")) == []


@pytest.mark.parametrize(
    "supplier",
    [
        tool("orders_list"),
        tool("findOrder"),
        tool("POST_orders_search"),
        tool("get_order_by_email", schema=requiring(email="")),
        tool("resolve-order-id"),
        tool("recent", "Returns a list of the latest orders."),
        tool("orders", readOnlyHint=True),
        tool("list_purchases", "Lists all orders in the shop."),
        tool("search", schema=requiring(q="", type={"enum": ["customer", "order"]})),
        tool("search", schema=requiring(types={"items": {"enum": ["customers", "orders"]}})),
        tool("search", schema=requiring(type="One of customer, order.")),
        tool("search", "Searches all customers and orders shared with you."),
        tool("api_search", schema=requiring(type="One of customer, order.")),
        tool("search", "Search customers, orders and invoices by keyword."),
    ],
    ids=lambda each: each.name,
)
def test_suppliers_as_servers_name_them(supplier):
    assert brought(REFUND, supplier) == [supplier.name]


@pytest.mark.parametrize(
    "other",
    [
        tool("create_order"),
        tool("delete_orders", "Lists what it removed.", readOnlyHint=True),
        tool("get_or_create_order"),
        tool("find_and_ban_orders"),
        tool("resolve_orders"),
        tool("return_orders", "Return orders to the shop."),
        tool("POST_orders", "Returns the orders."),
        tool("list_orders", "Find old orders and delete them."),
        tool("list_orders", destructiveHint=True),
        tool("list_orders", readOnlyHint=False),
        tool("orders"),
        tool("list_orders", server="other"),
        tool("list_orders", server=None),
        tool("get_order", schema=requiring(id="")),
        tool("get_order_settings", "Get the order settings."),
        tool("list_customers", "List the customers with orders."),
        tool("search", schema=requiring(type={"enum": ["customer"]})),
    ],
    ids=lambda each: each.name,
)
def test_a_tool_that_writes_or_returns_something_else_is_no_supplier(other):
    assert brought(REFUND, other) == []


def rows(title, **properties):
    row = {"title": title, **requiring(**properties)}
    return requiring(result={"items": {"$ref": "#/$defs/Row"}}) | {"$defs": {"Row": row}}


@pytest.mark.parametrize("output", [rows("OrderSummary", id=""), rows("Row", orderId="", day="")])
def test_an_output_schema_counts_for_more_than_words(output):
    others = tool("search_orders"), tool("get_history", output=output)
    assert brought(REFUND, *others)[0] == "get_history"


@pytest.mark.parametrize(
    ("output", "supplies"),
    [
        (requiring(count={"type": "integer"}), False),
        (rows("Row", day="", total=""), False),
        (rows("Row", id=""), True),
        (requiring(result=""), True),
        ({"type": "object"}, True),
        (requiring(page="", rows={"items": {"type": "object"}}), True),
    ],
)
def test_only_a_full_output_schema_with_no_id_rules_a_tool_out(output, supplies):
    assert bool(brought(REFUND, tool("list_orders", output=output))) == supplies


def test_an_id_that_a_result_only_mentions_is_the_last_resort():
    invoices = tool("list_invoices", output=rows("Invoice", id="", order_id=""))
    assert brought(REFUND, invoices) == ["list_invoices"]
    assert brought(REFUND, invoices, tool("list_orders")) == ["list_orders"]


@pytest.mark.parametrize("name", ["GET_me", "whoami", "get_current_user"])
def test_the_current_user_supplies_a_user_id(name):
    current = tool(
        name,
        "Get the profile of the current user."
        if name != "GET_me"
        else "Get Current User's Profile.",
    )
    assert brought(tool("create_list", schema=requiring(user_id="")), current) == [name]


SHOP = [
    tool("get_invoice", schema=requiring(order_id="")),
    tool("search_orders", schema=requiring(text="")),
    tool("list_overdue_orders"),
    tool("list_my_orders"),
    tool("list_customer_orders", schema=requiring(customer_id="")),
    tool("search_customers", schema=requiring(text="")),
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("the invoice for the lamp", ["search_orders"]),
        ("invoices of overdue orders", ["list_overdue_orders", "search_orders"]),
        ("the invoice of my last order", ["list_my_orders", "search_orders"]),
        (
            "the invoice of Ada's last order",
            ["search_orders", "list_customer_orders", "search_customers"],
        ),
        (
            "invoices of orders placed by Ada",
            ["search_orders", "list_customer_orders", "search_customers"],
        ),
    ],
)
def test_the_query_chooses_among_suppliers(query, expected):
    assert brought(*SHOP, query=query) == expected


def test_a_supplier_that_needs_an_id_brings_its_own_supplier():
    index = ToolIndex([REFUND, *SHOP[4:]], strategy="regex")
    assert [(s.tool.name, s.argument, s.needed_by.name) for s in found(index, "refund")] == [
        ("list_customer_orders", "order_id", "refund"),
        ("search_customers", "customer_id", "list_customer_orders"),
    ]


def test_a_list_comes_before_a_lookup_by_a_fact_that_the_user_may_not_have():
    by_code = tool("orders_lookupByCode", schema=requiring(code=""))
    assert brought(REFUND, by_code, tool("orders_list"))[0] == "orders_list"


def test_suppliers_are_few_and_follow_the_order_of_the_hits():
    nouns = ["order", "parcel", "invoice", "coupon", "review"]
    needers = [tool(f"print_{noun}", schema=requiring(id="")) for noun in nouns]
    index = ToolIndex([REFUND, *needers, *(tool(f"list_{n}s") for n in nouns)], strategy="regex")
    added = found(index, "refund", *(each.name for each in needers), "list_parcels")
    assert [each.tool.name for each in added] == ["list_orders", "list_invoices", "list_coupons"]
    assert added[0].needed_by is REFUND


def test_a_query_of_names_brings_suppliers_only_for_the_named_tools():
    parcels = tool("refund_parcel", schema=requiring(id="")), tool("list_parcels")
    index = ToolIndex([REFUND, tool("list_orders"), *parcels], strategy="keyword")
    core, hits = core_of(index), index.search("select:refund")
    assert len(hits) == 2
    [supplier] = suppliers(core, core.catalog, "select:refund", hits, None)
    assert supplier.tool.name == "list_orders"


def test_a_hidden_supplier_gives_way_to_the_next():
    names = brought(*SHOP[:3], allow=lambda each: each.name != "search_orders")
    assert names == ["list_overdue_orders"]


def test_a_hidden_supplier_does_not_change_what_an_id_means():
    tools = tool("ship_customer_order", schema=requiring(id="")), tool("list_customers")
    assert brought(*tools, tool("list_orders"), allow=lambda each: each.name != "list_orders") == []


def test_local_tools_of_many_sources_supply_only_their_own_kind():
    post = tool("post_note", schema=requiring(user_id=""), server=None)
    ban = tool("ban_user", schema=requiring(user_id=""), server=None)
    users = tool("list_users", server=None)
    pooled = [tool(f"Api.call{number}", server=None) for number in range(10)]
    assert brought(post, users) == ["list_users"]
    assert brought(post, users, *pooled) == []
    assert brought(ban, users, *pooled) == ["list_users"]
    assert brought(ban, tool("Crm.listUsers", server=None)) == []


def test_each_user_gets_only_their_own_suppliers():
    index = ToolIndex([tool("pay", schema=requiring(worker_id=""), server="hr")], strategy="regex")
    source = Source(index)
    listings = {"ada": "search_workers", "bob": "list_workers", "eve": "list_rooms"}
    for user, name in listings.items():
        source.list_for(user, {name: ""})
    views = [source.core.view(user, Need()).catalog for user in listings]
    names = [[each.tool.name for each in found(index, "pay", catalog=view)] for view in views]
    assert names == [["search_workers"], ["list_workers"], []]
    assert found(index, "pay") == []


def test_suppliers_follow_changes_to_the_index():
    index, orders = ToolIndex([REFUND], strategy="regex"), tool("list_orders")
    assert not found(index, "refund")
    index.add(orders)
    assert found(index, "refund")
    orders.metadata["destructiveHint"] = True
    index.add(orders)
    assert not found(index, "refund")


def test_reading_is_safe_while_the_index_changes():
    index = ToolIndex([REFUND], strategy="keyword")

    def change():
        for _ in range(200):
            index.update(add=[tool("list_orders")], remove="delete_orders")
            index.update(add=[tool("delete_orders")], remove="list_orders")

    names = set()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            names.update(each.tool.name for each in found(index, "refund"))
        changing.result()
    assert names <= {"list_orders"}


def test_the_cache_keeps_no_index_alive():
    index = ToolIndex([REFUND, tool("list_orders")], strategy="regex")
    index.get("list_orders").metadata["owner"] = index
    assert found(index, "refund")
    core = weakref.ref(core_of(index))
    del index
    gc.collect()
    assert core() is None


def test_few_tools_of_a_large_server_are_read_and_each_only_once(monkeypatch):
    others = [tool(f"get_thing_{number}") for number in range(1000)]
    index = ToolIndex([REFUND, *others, tool("list_all_of_the_orders")], strategy="regex")
    read, profile = [], candidates.ToolProfile
    monkeypatch.setattr(candidates, "ToolProfile", lambda each: read.append(each) or profile(each))
    assert found(index, "refund")
    index.add(tool("get_one_more_thing"))
    assert found(index, "refund")
    assert len(read) <= 101


def test_a_huge_or_circular_output_schema_is_read_only_in_part():
    wide = {"properties": {f"p{number}": {"$ref": "#"} for number in range(50_000)}}
    deep = {}
    for _ in range(5_000):
        deep = {"allOf": [deep, deep]}
    for output in (wide, deep):
        assert brought(REFUND, tool("list_orders", output=output)) == ["list_orders"]


_WORDS = st.from_regex(
    r"ids?|ID|of|for|or|and|the|list|get|search|orders?|my|key|uri|type|订单|[#'.,-]",
    fullmatch=True,
)
_TEXTS = st.lists(_WORDS, max_size=5).map(" ".join)
_KEYS = st.sampled_from(
    ["properties", "required", "items", "anyOf", "$ref", "type", "enum", "title"]
)
_JUNK = st.recursive(
    st.none() | st.integers() | _TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS | _TEXTS, inner, max_size=3),
    max_leaves=10,
)


@given(st.lists(st.tuples(_TEXTS, _TEXTS, _TEXTS, _TEXTS, _JUNK), min_size=1, max_size=4), _TEXTS)
def test_no_definition_makes_it_raise(definitions, query):
    tools = [
        tool(
            f"{name}{'_' * at}_",
            text,
            requiring(**{key: about}),
            output={"properties": {"x": junk}},
        )
        for at, (name, text, key, about, junk) in enumerate(definitions, 1)
    ]
    index = ToolIndex([REFUND, *{each.name: each for each in tools}.values()], strategy="regex")
    assert len(found(index, "refund", tools[0].name, query=query)) <= MAX_SUPPLIERS


def test_an_openapi_file_served_by_fastmcp():
    fastmcp = pytest.importorskip("fastmcp")

    def operation(name, result, path_id=False, body=None):
        return {
            "operationId": name,
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": TEXT}][
                :path_id
            ],
            **({"requestBody": {"required": True, **content(body)}} if body else {}),
            "responses": {"200": {"description": "OK", **content(result)}},
        }

    def content(schema):
        return {"content": {"application/json": {"schema": schema}}}

    def ref(name):
        return {"$ref": f"#/components/schemas/{name}"}

    paths = {
        "/boards": {"get": operation("listBoards", {"type": "array", "items": ref("Board")})},
        "/session": {"get": operation("getSession", requiring(member=ref("Member")))},
        "/boards/{id}/invite": {"post": operation("inviteToBoard", TEXT, True, ref("Invite"))},
    }
    schemas = {
        "Board": requiring(id=""),
        "Member": requiring(id=""),
        "Invite": requiring(memberId=""),
    }
    api = {"openapi": "3.1.0", "info": {"title": "Boards", "version": "1"}, "paths": paths}
    server = fastmcp.FastMCP.from_openapi(
        api | {"components": {"schemas": schemas}, "servers": [{"url": "http://127.0.0.1"}]}
    )

    async def listed():
        async with fastmcp.Client(server) as client:
            return [each.model_dump(by_alias=True) for each in await client.list_tools()]

    tools = [
        tool(each["name"], each["description"], each["inputSchema"], output=each["outputSchema"])
        for each in asyncio.run(listed())
    ]
    added = found(ToolIndex(tools, strategy="regex"), "inviteToBoard")
    assert {(s.tool.name, s.argument) for s in added} == {
        ("listBoards", "id"),
        ("getSession", "memberId"),
    }
