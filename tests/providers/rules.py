"""What each provider's API demands of a request. A broken rule raises `Rejected`.

The rules are those of the providers' references, and of the errors that their APIs return, as
quoted in public reports. docs/providers.md lists them.
"""

import base64
import hashlib
import io
import json
import re
from itertools import pairwise

from jsonschema import Draft202012Validator, SchemaError
from PIL import Image

NAME = r"[a-zA-Z0-9_-]{1,64}"
GEMINI_NAME = r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}"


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


def check_called(calls, pattern=NAME):
    """The calls in the history obey the pattern for names too."""
    for call in calls:
        require(re.fullmatch(pattern, call["name"]), f"a call's name must match {pattern}")


def values_in(value):
    """Every key and value, at any depth. An item of a list has no key."""
    pairs = value.items() if isinstance(value, dict) else ((None, each) for each in value)
    for key, each in pairs:
        yield key, each
        if isinstance(each, dict | list):
            yield from values_in(each)


def check_patterns(schema):
    for key, value in values_in(schema):
        if key == "pattern" and isinstance(value, str):
            require(not re.search(r"\(\?<?[=!]", value), "regex lookaround is not supported")


def check_integers(schema):
    for _, value in values_in(schema):
        require(not isinstance(value, int) or abs(value) < 2**63 - 1, "int too big to convert")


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
        require(answers != [] or not waiting, "results must directly follow their calls")
        for answer in answers or ():
            require(answer in waiting, f"the result {answer} answers no open call")
            waiting.remove(answer)
        waiting += calls
    require(not waiting, "every call needs a result")


def check_strict(parameters):
    for schema in subschemas(parameters):
        require("type" in schema or "anyOf" in schema, "schema must have a 'type' key")
        require("default" not in schema, "'default' is not permitted")
        if schema.get("type") == "object":
            require(schema.get("additionalProperties") is False, "objects must be closed")
            listed = set(schema.get("properties", ()))
            require(listed == set(schema.get("required", ())), "all properties must be required")


def openai(body):
    tools = [tool["function"] for tool in body.get("tools", ())]
    check_names(tools, NAME)
    for tool in tools:
        check_json_schema(tool["parameters"])
        check_patterns(tool["parameters"])
        require("properties" in tool["parameters"], "object schema missing properties")
        for schema in subschemas(tool["parameters"]):
            require(
                schema.get("type") != "array" or "items" in schema, "array schema missing items"
            )
        if tool.get("strict"):
            check_strict(tool["parameters"])
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        kinds = {block["type"] for block in blocks}
        require(message["role"] != "tool" or kinds <= {"text"}, "a tool's result must be text")
        require(message["role"] != "tool" or message["content"] != [], "content is empty")
        check_called(call["function"] for call in message.get("tool_calls", ()))
    check_order(
        (
            [call["id"] for call in m.get("tool_calls", ())],
            [m["tool_call_id"]] if m["role"] == "tool" else [],
        )
        for m in body["messages"]
    )
    return tools


def deepseek(body):
    for message in body["messages"]:
        is_list = message["role"] == "tool" and not isinstance(message["content"], str)
        require(not is_list, "invalid type: sequence, expected a string")
    return openai(body)


groq = deepseek


def mistral(body):
    for earlier, later in pairwise(message["role"] for message in body["messages"]):
        is_allowed = earlier != "tool" or later in ("tool", "assistant")
        require(is_allowed, f"Unexpected role '{later}' after role 'tool'")
    for call in (call for message in body["messages"] for call in message.get("tool_calls", ())):
        require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), "a call's id has 9 letters or digits")
    return openai(body)


def openrouter(body):
    """It passes a request on, so the rules of the model's own provider hold too."""
    tools = openai(body)
    for at, message in enumerate(body["messages"]):
        for thought in message.get("reasoning_details") or ():
            check_thinking(thought, body, at)
    for tool in tools if "claude" in body["model"] else ():
        check_claude_schema(tool["parameters"])
    return tools


def responses(body):
    """OpenAI's Responses API."""
    tools = {tool["name"]: tool for tool in body.get("tools", ())}
    check_names(body.get("tools", ()), NAME)
    first = set(tools)
    for item in body["input"]:
        if item.get("type") == "additional_tools":
            require(item["role"] == "developer", "only the developer can add tools")
            check_names(item["tools"], NAME)
            # This API makes a tool strict if it does not say.
            tools |= {tool["name"]: {"strict": True} | tool for tool in item["tools"]}
        elif item.get("type") == "function_call" and item["name"] in tools.keys() - first:
            require(item.get("namespace") == item["name"], "missing namespace for function_call")
        elif item.get("type") == "function_call":
            require("namespace" not in item or item["name"] not in first, "unknown namespace")
        elif item.get("type") == "function_call_output" and isinstance(item["output"], list):
            for block in item["output"]:
                require(block["type"] in ("input_text", "input_image"), "unsupported output")
    for tool in tools.values():
        check_json_schema(tool["parameters"])
        check_patterns(tool["parameters"])
        if tool.get("strict"):
            check_strict(tool["parameters"])
    check_called(item for item in body["input"] if item.get("type") == "function_call")
    kinds = ("function_call", "function_call_output")
    check_order(
        ([], [item["call_id"]]) if item["type"] == kinds[1] else ([item["call_id"]], None)
        for item in body["input"]
        if item.get("type") in kinds
    )
    return list(tools.values())


def anthropic(body):
    check_names(body.get("tools", []), NAME)
    tools = {tool["name"]: tool for tool in body.get("tools", ())}
    defined, messages = list(tools.values()), body["messages"]
    for at, message in enumerate(messages):
        if message["role"] == "system":
            roles = [each["role"] for each in messages[max(at - 1, 0) : at + 2]]
            require(roles in (["user", "system"], ["user", "system", "assistant"]), "misplaced")
        for block in blocks_of(message):
            if block["type"] == "tool_addition" and block["tool"]["type"] == "tool_reference":
                name = block["tool"]["name"]
                earlier = [tool for tool in defined if tool["name"] == name]
                require(earlier, "tool_reference_unresolved")
                tools[name] = earlier[-1]
            elif block["type"] == "tool_addition":
                require("inline-tools" in body["betas"], "inline tools need their beta header")
                defined.append(block["tool"]["definition"])
                tools[defined[-1]["name"]] = defined[-1]
            elif block["type"] == "tool_removal":
                require(tools.pop(block["tool"]["name"], None), "tool_reference_unresolved")
            elif block["type"] == "thinking":
                check_thinking(block, body, at)
            elif block["type"] == "tool_use":
                check_called([block])
            elif block["type"] == "tool_result":
                check_anthropic_result(block)
    for tool in defined:
        check_claude_schema(tool["input_schema"])
    check_claude_images(
        [
            (source["data"], source["media_type"])
            for key, source in values_in(messages)
            if key == "source" and source.get("media_type", "").startswith("image/")
        ]
    )
    check_order(
        (
            [block["id"] for block in each if block["type"] == "tool_use"],
            [block["tool_use_id"] for block in each if block["type"] == "tool_result"],
        )
        for each in map(blocks_of, messages)
    )
    return list(tools.values())


def bedrock(body):
    """Anthropic's API on Bedrock, for which Anthropic lists no inline tool definitions."""
    for block in (block for message in body["messages"] for block in blocks_of(message)):
        require(block["type"] != "tool_addition", "inline tool definitions are not supported")
    for key, source in values_in(body["messages"]):
        require(key != "source" or source["type"] != "url", "URL sources are not supported")
    return anthropic(body)


def converse(body):
    """Bedrock's Converse API. botocore's description of it gives the limits."""
    specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ())]
    tools = [spec | {"parameters": spec["inputSchema"]["json"]} for spec in specs]
    check_names(tools, NAME)
    for tool in tools:
        check_claude_schema(tool["parameters"])

    def found(kind, within):
        return [value for key, value in values_in(within) if key == kind]

    for at, message in enumerate(body["messages"]):
        check_called(found("toolUse", message))
        for thought in found("reasoningText", message):
            check_thinking(thought, body, at)
        for result in found("toolResult", message):
            is_text = all("text" in block for block in result["content"])
            require(is_text or result.get("status") != "error", "an error must be text")
    images, documents = found("image", body["messages"]), found("document", body["messages"])
    require(len(images) <= 20 and len(documents) <= 5, "too many images or documents")
    check_claude_images([(each["source"]["bytes"], f"image/{each['format']}") for each in images])
    names = [document["name"] for document in documents]
    require(len(set(names)) == len(names), "duplicate document names")
    require(all(re.fullmatch(r"( ?[a-zA-Z0-9()\[\]-])+", name) for name in names), "bad file name")
    check_order(
        tuple([each["toolUseId"] for each in found(kind, m)] for kind in ("toolUse", "toolResult"))
        for m in body["messages"]
    )
    return tools


def check_thinking(thought, body, at):
    is_bound = thought["signature"] == signature(body, at)
    require(is_bound, "the thinking block is bound to a different conversation")


def check_claude_schema(parameters):
    check_json_schema(parameters)
    check_integers(parameters)
    for schema in subschemas(parameters):
        keys = schema.get("properties", ())
        require(all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", k) for k in keys), "bad property key")


def check_claude_images(images):
    """`images` are those of the whole request, each as its base64 text and its stated type."""
    require(len(images) <= 100, "too much media")
    require(sum(len(data) for data, _ in images) <= 32_000_000, "request too large")
    for data, stated in images:
        require(len(data) <= 5 * 2**20, "image exceeds 5 MB maximum")
        try:
            image = Image.open(io.BytesIO(base64.b64decode(data)))
            image.load()
        except (OSError, ValueError):
            raise Rejected("Could not process image") from None
        require(image.get_format_mimetype() == stated, "image is not of its type")
        limit = 2000 if len(images) > 20 else 8000
        require(max(image.size) <= limit, f"image dimensions exceed max allowed size: {limit}")


def blocks_of(message):
    content = message.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def check_anthropic_result(result):
    require(result["content"] or not result.get("is_error"), "an error needs content")
    for block in blocks_of(result):
        source = block.get("source", {})
        require(source.get("type") != "url" or source["url"].startswith("https:"), "bad URL")
        require(block["type"] == "text" or not result.get("is_error"), "an error must be text")
        require(block["type"] != "document" or source["media_type"] == "application/pdf", "no PDF")


def prefix(body, length=None):
    """What a cache or a thinking block depends on, as a list that can only be extended."""
    turns = [
        (turn["role"], block)
        for turn in body.get("messages", ())[:length]
        for block in (*blocks_of(turn), *turn.get("tool_calls", ()))
    ]
    tools = body.get("tools") or body.get("toolConfig")
    parts = [tools, body.get("system"), *turns, *body.get("input", ())]
    unmarked = r',? ?"cache_control": \{[^}]*\}'
    return [re.sub(unmarked, "", json.dumps(part)) for part in parts]


def signature(body, length):
    """Of a thinking block that follows this many messages."""
    return hashlib.sha256("".join(prefix(body, length)).encode()).hexdigest()


def gemini(body):
    tools = [tool for group in body.get("tools", ()) for tool in group["functionDeclarations"]]
    check_names(tools, GEMINI_NAME)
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
    for part in (part for turn in body["contents"] for part in turn["parts"]):
        data = part.get("inlineData") or part.get("inline_data") or {}
        kind = data.get("mimeType") or data.get("mime_type") or "image/png"
        require(re.match("image/(png|jpeg|webp)|audio/|application/pdf", kind), "bad MIME type")
        check_called([part["functionCall"]] if "functionCall" in part else [], GEMINI_NAME)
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
