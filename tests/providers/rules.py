"""What each provider's API demands of a request. A broken rule raises `Rejected`.

The rules are those of the providers' references, and of the errors that their APIs return, as
quoted in public reports. docs/providers.md lists them.
"""

import re

from jsonschema import Draft202012Validator, SchemaError


class Rejected(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise Rejected(rule)


def subschemas(schema):
    yield schema
    children = [*(schema.get("properties") or {}).values(), schema.get("items")]
    for child in [*children, *(schema.get("anyOf") or schema.get("any_of") or ())]:
        if isinstance(child, dict):
            yield from subschemas(child)


def check_names(tools, pattern):
    names = [tool["name"] for tool in tools]
    require(len(set(names)) == len(names) <= 128, "tool names must be unique, and at most 128")
    require(all(re.fullmatch(pattern, name) for name in names), f"names must match {pattern}")


def check_json_schema(schema):
    require(schema.get("type") == "object", "the root must have type object")
    require(not {"anyOf", "oneOf", "allOf", "enum", "not"} & schema.keys(), "no union at the root")
    try:
        Draft202012Validator.check_schema(
            schema, format_checker=Draft202012Validator.FORMAT_CHECKER
        )
    except SchemaError as error:
        raise Rejected(error.message) from None


def check_order(turns):
    """Each turn is the calls that it makes and those that it answers."""
    waiting = []
    for calls, answers in turns:
        require(answers or not waiting, "results must directly follow their calls")
        for answer in answers:
            require(answer in waiting, f"the result {answer} answers no open call")
            waiting.remove(answer)
        waiting += calls
    require(not waiting, "every call needs a result")


def openai(body):
    tools = [tool["function"] for tool in body.get("tools", ())]
    check_names(tools, r"[a-zA-Z0-9_-]{1,64}")
    for tool in tools:
        check_json_schema(tool["parameters"])
        require("properties" in tool["parameters"], "object schema missing properties")
        for schema in subschemas(tool["parameters"]):
            require(
                schema.get("type") != "array" or "items" in schema, "array schema missing items"
            )
    check_order(
        (
            [call["id"] for call in m.get("tool_calls", ())],
            [m["tool_call_id"]] if m["role"] == "tool" else [],
        )
        for m in body["messages"]
    )
    return tools


def anthropic(body):
    tools = body.get("tools", [])
    check_names(tools, r"[a-zA-Z0-9_-]{1,64}")
    for tool in tools:
        check_json_schema(tool["input_schema"])
        for schema in subschemas(tool["input_schema"]):
            keys = schema.get("properties", ())
            require(all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", k) for k in keys), "bad property key")
    blocks = [m["content"] if isinstance(m["content"], list) else [] for m in body["messages"]]
    check_order(
        (
            [block["id"] for block in each if block["type"] == "tool_use"],
            [block["tool_use_id"] for block in each if block["type"] == "tool_result"],
        )
        for each in blocks
    )
    return tools


def gemini(body):
    tools = [tool for group in body.get("tools", ()) for tool in group["functionDeclarations"]]
    check_names(tools, r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
    for tool in tools:
        require(tool.get("description"), "a description is required")
        for schema in subschemas(tool["parameters"]) if "parameters" in tool else ():
            require(schema.keys() & {"type", "anyOf", "any_of"}, "a schema needs a type")
            require(schema.get("type") != "ARRAY" or schema.get("items"), "items: missing field")
            values = schema.get("enum", ())
            require(all(value and isinstance(value, str) for value in values), "bad enum value")
            require(not values or schema.get("type") == "STRING", "enum is only for STRING")
            defined = schema.get("properties", {}).keys()
            require(defined >= set(schema.get("required", ())), "property is not defined")
    check_order(
        tuple(
            [part[kind]["name"] for part in turn["parts"] if kind in part]
            for kind in ("functionCall", "functionResponse")
        )
        for turn in body["contents"]
    )
    return tools


def ollama(body):
    tools = [tool["function"] for tool in body.get("tools") or ()]
    check_names(tools, r".+")
    for tool in tools:
        require(tool["parameters"].get("type") == "object", "the root must have type object")
    check_order(
        (["call"] * len(m.get("tool_calls", ())), ["call"] * (m["role"] == "tool"))
        for m in body["messages"]
    )
    return tools
