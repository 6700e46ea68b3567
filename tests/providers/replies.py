"""A scripted reply on each provider's wire. A call's `args` may be text that is no JSON."""

import base64
import json
import struct
import uuid
import zlib

from . import rules


def new_id(kind="call"):
    return f"{kind}_{uuid.uuid4().hex[:8]}"


def as_text(call):
    return call["args"] if isinstance(call["args"], str) else json.dumps(call["args"])


def failure(status, message):
    # AWS's clients read the message at the top, and all others read the one under `error`.
    return status, {"error": {"code": status, "message": message}, "message": message}


def whole(reply):
    """The content type and the body of a reply that is not streamed."""
    return "application/json", json.dumps(reply).encode() + b"\n"


def streamed(api, reply):
    """The content type and the body of a streamed reply."""
    if api == "bedrock":
        encoded = (base64.b64encode(json.dumps(each).encode()) for each in anthropic_events(reply))
        return aws_stream(("chunk", {"bytes": each.decode()}) for each in encoded)
    if api == "converse":
        return aws_stream(converse_events(reply))
    events = {"responses": responses_events, "anthropic": anthropic_events}.get(api, openai_events)
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events(reply)
    ]
    return "text/event-stream", "".join(lines).encode()


def aws_stream(events):
    """AWS's binary event stream, as `botocore.eventstream` reads it."""

    def with_checksum(data):
        return data + struct.pack("!I", zlib.crc32(data))

    def header(name, value):
        return bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value

    stream = b""
    for name, event in events:
        headers = header(b":message-type", b"event") + header(b":event-type", name.encode())
        rest = headers + json.dumps(event).encode()
        prelude = with_checksum(struct.pack("!II", len(rest) + 16, len(headers)))
        stream += with_checksum(prelude + rest)
    return "application/vnd.amazon.eventstream", stream


def thinks(body):
    return body["model"].replace(".", "-").endswith("claude-sonnet-5-5")


def openai(body, text, calls):
    functions = [{"name": call["name"], "arguments": as_text(call)} for call in calls]
    tool_calls = [
        {"index": at, "id": new_id(), "type": "function", "function": function}
        for at, function in enumerate(functions)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    reason = "length" if any(call.get("cut") for call in calls) else "stop"
    return {"id": new_id(), "choices": [{"index": 0, "message": message, "finish_reason": reason}]}


def compatible(body, text, calls):
    """OpenAI's form, with the fields that other providers' SDKs insist on."""
    reply = openai(body, text, calls)
    message = reply["choices"][0]["message"]
    message["tool_calls"] = message["tool_calls"] or []
    fields = {"object": "chat.completion", "created": 1, "system_fingerprint": None}
    return reply | fields | {"model": body["model"]}


groq = mistral = deepseek = compatible


def openrouter(body, text, calls):
    reply = compatible(body, text, calls)
    if thinks(body) and (text or calls):
        thought = {"type": "reasoning.text", "text": "Scripted.", "format": "anthropic-claude-v1"}
        details = [thought | {"signature": rules.signature(body, None), "index": 0}]
        reply["choices"][0]["message"] |= {"reasoning": "Scripted.", "reasoning_details": details}
    return reply


def openai_events(reply):
    [choice] = reply["choices"]
    kind = {"object": "chat.completion.chunk"} if "object" in reply else {}
    yield reply | kind | {"choices": [choice | {"delta": choice["message"]}]}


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
    if content and thinks(body):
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


bedrock = anthropic


def converse(body, text, calls):
    uses = [{"toolUseId": new_id(), "name": call["name"], "input": call["args"]} for call in calls]
    content = [{"toolUse": use} for use in uses] + ([{"text": text}] if text else [])
    if content and thinks(body):
        thought = {"text": "Scripted.", "signature": rules.signature(body, None)}
        content.insert(0, {"reasoningContent": {"reasoningText": thought}})
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "tool_use" if calls else "end_turn",
        "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
        "metrics": {"latencyMs": 1},
    }


def converse_events(reply):
    yield "messageStart", {"role": "assistant"}
    for at, block in enumerate(reply["output"]["message"]["content"]):
        place, deltas = {"contentBlockIndex": at}, [block]
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            yield "contentBlockStart", place | {"start": start}
            deltas = [{"toolUse": {"input": json.dumps(use["input"])}}]
        elif "reasoningContent" in block:
            thought = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {key: value}} for key, value in thought.items()]
        yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield "contentBlockStop", place
    yield "messageStop", {"stopReason": reply["stopReason"]}
    yield "metadata", {"usage": reply["usage"], "metrics": reply["metrics"]}


def gemini(body, text, calls):
    parts = [{"functionCall": {"name": c["name"], "args": c["args"]}} for c in calls]
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


def ollama(body, text, calls):
    tool_calls = [{"function": {"name": c["name"], "arguments": c["args"]}} for c in calls]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls}
    return {"model": "scripted", "message": message, "done": True, "done_reason": "stop"}
