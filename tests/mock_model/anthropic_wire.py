"""Anthropic's Messages API: what it refuses, and how it streams."""

import json
import re
import uuid

from exchange import CACHED_TOKENS, FRESH_TOKENS, OUTPUT_TOKENS, Request, latest_attempt, require

ERRORS = {
    "invalid": (400, "invalid_request_error", None),
    "auth": (401, "authentication_error", "invalid x-api-key"),
    "rate_limit": (429, "rate_limit_error", "This request would exceed the rate limit for your organization."),
    "quota": (400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
    "server": (500, "api_error", "Internal server error"),
    "overloaded": (529, "overloaded_error", "Overloaded"),
}
STOP_REASONS = {"output_limit": "max_tokens", "content_filter": "refusal"}
EFFORTS = {None, "low", "medium", "high", "xhigh", "max"}
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def error(refusal):
    status, kind, message = ERRORS[refusal.kind]
    return status, {"type": "error", "error": {"type": kind, "message": refusal.message or message}}


def read(body, headers):
    require(headers.get("anthropic-version") or body.get("anthropic_version"), "anthropic-version: header is required")
    require(body.get("model"), "model: Field required")
    require(body.get("stream"), "This server only streams.")
    require(isinstance(body.get("max_tokens"), int) and body["max_tokens"] > 0, "max_tokens: must be at least 1")
    budget = body.get("thinking", {}).get("budget_tokens", 0)
    require(budget < body["max_tokens"], "max_tokens: must be greater than thinking.budget_tokens")
    effort = body.get("output_config", {}).get("effort")
    require(effort in EFFORTS, f"output_config.effort: {effort} is not a level")
    tools = [read_tool(tool) for tool in body.get("tools", [])]
    require(len(set(tools)) == len(tools), "tools: names must be unique")
    messages = body.get("messages")
    require(messages, "messages: at least one is required")
    check_pairing(messages)
    from_user = [message for message in messages if message["role"] == "user"]
    latest = latest_attempt(messages)
    return Request(
        model=body["model"],
        effort=effort,
        prompt="\n".join(text_of(message) for message in latest if message["role"] == "user"),
        tools=tools,
        schema=None,
        tool_results=[text_of(result) for message in from_user for result in blocks(message, "tool_result")],
        turns_taken=sum(message["role"] == "assistant" for message in latest),
    )


def read_tool(tool):
    name = tool.get("name", "")
    require(TOOL_NAME.fullmatch(name), f"tools: {name} is not a valid name")
    if tool.get("type", "custom") == "custom":
        schema = tool.get("input_schema", {})
        require(schema.get("type") == "object", f"{name}.input_schema.type: must be 'object'")
        require(not schema.keys() & {"oneOf", "allOf", "anyOf"}, f"{name}.input_schema: no union at the top level")
        require(all(map(PROPERTY_NAME.fullmatch, schema.get("properties", {}))), f"{name}.input_schema: a bad key")
    return name


def check_pairing(messages):
    awaited = set()
    for message in messages:
        answered = {result["tool_use_id"] for result in blocks(message, "tool_result")}
        require(answered == awaited, "messages: each tool_use needs its tool_result in the next message")
        awaited = {call["id"] for call in blocks(message, "tool_use")}
    require(not awaited, "messages: the last tool_use has no tool_result")


def blocks(holder, kind):
    content = holder.get("content", [])
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    return [block for block in content if block["type"] == kind]


def text_of(holder):
    return "\n".join(block["text"] for block in blocks(holder, "text"))


def stream(request, reply):
    content = []
    if reply.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in reply.pieces(reply.text)]
        content.append(({"type": "text", "text": ""}, deltas))
    if reply.call:
        start = {"type": "tool_use", "id": new_id("toolu"), "name": reply.call.name, "input": {}}
        pieces = reply.pieces(json.dumps(reply.call.arguments))
        content.append((start, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]))

    usage = {"input_tokens": FRESH_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "cache_creation_input_tokens": 0}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": request.model, "content": []}
    events = [{"type": "message_start", "message": {**message, "usage": {**usage, "output_tokens": 1}}}]
    for index, (start, deltas) in enumerate(content):
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    stop_reason = STOP_REASONS.get(reply.cut_short_by, "tool_use" if reply.call else "end_turn")
    ending = {"stop_reason": stop_reason, "stop_sequence": None}
    return [
        *events,
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"
