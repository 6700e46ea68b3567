"""A scripted reply on each provider's wire. A call's `args` may be text that is no JSON."""

import json
import uuid

from . import rules


def new_id(kind="call"):
    return f"{kind}_{uuid.uuid4().hex[:8]}"


def as_text(call):
    return call["args"] if isinstance(call["args"], str) else json.dumps(call["args"])


def openai(body, text, calls):
    functions = [{"name": call["name"], "arguments": as_text(call)} for call in calls]
    tool_calls = [
        {"index": at, "id": new_id(), "type": "function", "function": function}
        for at, function in enumerate(functions)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    reason = "length" if any(call.get("cut") for call in calls) else "stop"
    return {"id": new_id(), "choices": [{"index": 0, "message": message, "finish_reason": reason}]}


def openai_events(reply):
    [choice] = reply["choices"]
    yield {"id": reply["id"], "choices": [choice | {"delta": choice["message"]}]}


def responses(body, text, calls):
    first = {tool["name"] for tool in body.get("tools", ())}
    output = [
        {"type": "function_call", "id": new_id("fc"), "call_id": new_id(), "name": call["name"]}
        | {"arguments": as_text(call), "status": "completed"}
        | ({} if call["name"] in first else {"namespace": call["name"]})
        for call in calls
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
    fields = {"object": "response", "created_at": 1, "model": "scripted", "status": "completed"}
    return {"id": new_id("resp"), "output": output or [message], **fields}


def responses_events(reply):
    yield {"type": "response.created", "response": reply | {"output": []}}
    for at, item in enumerate(reply["output"]):
        place = {"output_index": at, "item_id": item["id"], "content_index": 0}
        empty = {"arguments": ""} if item["type"] == "function_call" else {"content": []}
        yield {"type": "response.output_item.added", "item": item | empty, **place}
        if item["type"] == "function_call":
            delta = {"delta": item["arguments"], **place}
            yield {"type": "response.function_call_arguments.delta", **delta}
        else:
            yield {
                "type": "response.output_text.delta",
                "delta": item["content"][0]["text"],
                **place,
            }
        yield {"type": "response.output_item.done", "item": item, **place}
    yield {"type": "response.completed", "response": reply}


def anthropic(body, text, calls):
    content = [
        {"type": "tool_use", "id": new_id(), "name": call["name"], "input": call["args"]}
        for call in calls
    ]
    content += [{"type": "text", "text": text}] if text else []
    if content and body["model"] == "claude-sonnet-5-5":
        thought = {"thinking": "Scripted.", "signature": rules.signature(body, None)}
        content.insert(0, {"type": "thinking", **thought})
    return {
        "id": new_id(),
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": content,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def anthropic_events(reply):
    yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
    for at, block in enumerate(reply["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        yield {"type": "content_block_start", "index": at, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": at, "delta": each} for each in deltas)
        yield {"type": "content_block_stop", "index": at}
    delta = {"stop_reason": reply["stop_reason"]}
    yield {"type": "message_delta", "delta": delta, "usage": reply["usage"]}
    yield {"type": "message_stop"}


def gemini(body, text, calls):
    parts = [{"functionCall": {"name": c["name"], "args": c["args"]}} for c in calls]
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


def ollama(body, text, calls):
    tool_calls = [{"function": {"name": c["name"], "arguments": c["args"]}} for c in calls]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
    return {"model": "scripted", "message": message, "done": True, "done_reason": "stop"}
