"""Google's Gemini API: what it refuses, and how it streams."""

import json
import re

from exchange import CACHED_TOKENS, FRESH_TOKENS, OUTPUT_TOKENS, REASONING_TOKENS, Request, latest_attempt, require

# Google words a limit for the minute just as it does one for the day. Only the details tell them apart.
EXCEEDED = "You exceeded your current quota, please check your plan and billing details."
ERRORS = {
    "invalid": (400, "INVALID_ARGUMENT", None),
    "auth": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    "rate_limit": (429, "RESOURCE_EXHAUSTED", EXCEEDED),
    "quota": (429, "RESOURCE_EXHAUSTED", EXCEEDED),
    "server": (500, "INTERNAL", "An internal error has occurred."),
    "overloaded": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
}
QUOTAS = {
    "rate_limit": "GenerateRequestsPerMinutePerProjectPerModel",
    "quota": "GenerateRequestsPerDayPerProjectPerModel",
}
FINISH_REASONS = {"output_limit": "MAX_TOKENS", "content_filter": "SAFETY"}
TOOL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
USAGE = {
    "promptTokenCount": FRESH_TOKENS + CACHED_TOKENS,
    "cachedContentTokenCount": CACHED_TOKENS,
    "candidatesTokenCount": OUTPUT_TOKENS - REASONING_TOKENS,
    "thoughtsTokenCount": REASONING_TOKENS,
    "totalTokenCount": FRESH_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
}


def error(refusal):
    code, status, message = ERRORS[refusal.kind]
    details = []
    if quota := QUOTAS.get(refusal.kind):
        details.append({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]})
        if refusal.retry_after is not None:
            wait = f"{refusal.retry_after}s"
            details.append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": wait})
            message += f"\nPlease retry in {wait}."
    return code, {"error": {"code": code, "message": refusal.message or message, "status": status, "details": details}}


def read(body, _headers):
    """The model is named in the path, and the server has put it in the body."""
    contents = body.get("contents")
    require(contents, "contents is not specified")
    require(all(content.get("role") in {"user", "model"} for content in contents), "a role must be user or model")
    require(all(content.get("parts") for content in contents), "contents.parts must not be empty")
    check_pairing(contents)
    tools = [function["name"] for tool in body.get("tools", []) for function in tool.get("functionDeclarations", [])]
    require(all(map(TOOL_NAME.fullmatch, tools)), "a function's name is not valid")
    require(len(set(tools)) == len(tools), "a function is declared twice")
    settings = body.get("generationConfig", {})
    from_user = [content for content in contents if content["role"] == "user"]
    results = [result["response"] for content in from_user for result in parts(content, "functionResponse")]
    latest = latest_attempt(contents)
    return Request(
        model=body["model"],
        effort=settings.get("thinkingConfig", {}).get("thinkingLevel"),
        prompt="\n".join(text for content in latest if content["role"] == "user" for text in parts(content, "text")),
        tools=tools,
        schema=settings.get("responseJsonSchema"),
        tool_results=[result.get("output") or json.dumps(result) for result in results],
        turns_taken=sum(content["role"] == "model" for content in latest),
    )


def check_pairing(contents):
    awaited = []
    for content in contents:
        answered = [result["name"] for result in parts(content, "functionResponse")]
        require(answered == awaited, "each function call needs its response in the next turn")
        awaited = [call["name"] for call in parts(content, "functionCall")]
    require(not awaited, "the last function call has no response")


def parts(content, kind):
    return [part[kind] for part in content["parts"] if kind in part]


def stream(request, reply):
    """A call's arguments come whole."""
    pieces = [{"text": piece} for piece in reply.pieces(reply.text)] if reply.text else []
    if reply.call:
        pieces.append({"functionCall": {"name": reply.call.name, "args": reply.call.arguments}})
    chunks = [
        {"candidates": [{"content": {"role": "model", "parts": [piece]}}], "modelVersion": request.model}
        for piece in pieces or [{"text": ""}]
    ]
    chunks[-1]["candidates"][0]["finishReason"] = FINISH_REASONS.get(reply.cut_short_by, "STOP")
    chunks[-1]["usageMetadata"] = USAGE
    return chunks
