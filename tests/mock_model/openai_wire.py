"""OpenAI's Responses API: what it refuses, and how it streams."""

import json
import re
import uuid

import strict_schema
from exchange import CACHED_TOKENS, FRESH_TOKENS, OUTPUT_TOKENS, REASONING_TOKENS, Request, latest_attempt, require

ERRORS = {
    "invalid": (400, "invalid_request_error", None, None),
    "auth": (401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
    "rate_limit": (429, "tokens", "rate_limit_exceeded", "Rate limit reached on tokens per min (TPM)."),
    "quota": (429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
    "server": (500, "server_error", None, "The server had an error while processing your request."),
    "overloaded": (503, "server_error", "server_is_overloaded", "The server is overloaded."),
}
INCOMPLETE = {"output_limit": "max_output_tokens", "content_filter": "content_filter"}
EFFORTS = {None, "none", "minimal", "low", "medium", "high", "xhigh", "max"}
CALLS = {"function_call", "custom_tool_call"}
OUTPUTS = {f"{call}_output" for call in CALLS}
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


def error(refusal):
    status, kind, code, message = ERRORS[refusal.kind]
    return status, {"error": {"message": refusal.message or message, "type": kind, "param": None, "code": code}}


def read(body, _headers):
    require(body.get("model"), "Missing required parameter: 'model'.")
    require(body.get("stream"), "This server only streams.")
    effort = (body.get("reasoning") or {}).get("effort")
    require(effort in EFFORTS, f"Invalid value for 'reasoning.effort': {effort}.")
    items = body.get("input", [])
    calls = [item["call_id"] for item in items if item.get("type") in CALLS]
    outputs = {item["call_id"]: item["output"] for item in items if item.get("type") in OUTPUTS}
    require(set(calls) == outputs.keys(), "Each tool call needs an output, and each output a call.")
    latest = latest_attempt(items)
    return Request(
        model=body["model"],
        effort=effort,
        prompt="\n".join(text_of(item["content"]) for item in latest if item.get("role") == "user"),
        tools=[name for holder in (body, *items) for name in read_tools(holder)],
        schema=read_format((body.get("text") or {}).get("format") or {}),
        tool_results=[text_of(output) for output in outputs.values()],
        turns_taken=sum(item.get("type") in CALLS for item in latest),
    )


def read_tools(holder):
    for tool in holder.get("tools", []):
        name = tool.get("name", tool["type"])
        require(NAME.fullmatch(name), f"Invalid tool name: {name}.")
        if tool.get("strict"):
            strict_schema.check(tool["parameters"])
        yield from read_tools(tool) if tool["type"] == "namespace" else [name]


def read_format(wanted):
    if wanted.get("type") != "json_schema":
        return None
    require(NAME.fullmatch(wanted.get("name", "")), "Invalid 'text.format.name'.")
    require(wanted.get("strict"), "This server only takes a strict schema.")
    strict_schema.check(wanted["schema"])
    return wanted["schema"]


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def stream(request, reply):
    if request.schema and not reply.call and not reply.cut_short_by:
        # The real service could not produce such an answer, so a test must not lean on one.
        fits = reply.text.startswith("{") and strict_schema.fits(json.loads(reply.text), request.schema, request.schema)
        require(fits, f"The script's answer does not fit the schema: {reply.text}")

    items = []
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "id": new_id("msg"), "role": "assistant", "content": content})
    if reply.call:
        items.append(call_item(reply.call))

    response = {"id": new_id("resp"), "object": "response", "created_at": 0, "model": request.model}
    events = [{"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        events += item_events(index, item, reply)
    status = "incomplete" if reply.cut_short_by else "completed"
    response |= {
        "status": status,
        "incomplete_details": reply.cut_short_by and {"reason": INCOMPLETE[reply.cut_short_by]},
        "output": [{**item, "status": "completed"} for item in items],
        "usage": {
            "input_tokens": FRESH_TOKENS + CACHED_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": REASONING_TOKENS},
            "total_tokens": FRESH_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
        },
    }
    events.append({"type": f"response.{status}", "response": response})
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def call_item(call):
    item = {"call_id": new_id("call"), "name": call.name}
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", "id": new_id("ctc"), "input": call.arguments, **item}
    return {"type": "function_call", "id": new_id("fc"), "arguments": json.dumps(call.arguments), **item}


def item_events(index, item, reply):
    if item["type"] == "message":
        empty = {"content": []}
        delta = {"type": "response.output_text.delta", "content_index": 0, "delta": item["content"][0]["text"]}
    elif item["type"] == "custom_tool_call":
        empty = {"input": ""}
        delta = {"type": "response.custom_tool_call_input.delta", "delta": item["input"]}
    else:
        empty = {"arguments": ""}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    place = {"output_index": index, "item_id": item["id"]}
    return [
        {
            "type": "response.output_item.added",
            "output_index": index,
            "item": {**item, **empty, "status": "in_progress"},
        },
        *({**delta, **place, "delta": piece} for piece in reply.pieces(delta["delta"])),
        {"type": "response.output_item.done", "output_index": index, "item": {**item, "status": "completed"}},
    ]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"
