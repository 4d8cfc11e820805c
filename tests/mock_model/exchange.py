"""A request and its possible answers, free of any vendor's wire format."""

from dataclasses import dataclass

# Every reply is billed alike, so that a test can work out the totals.
FRESH_TOKENS = 1000
CACHED_TOKENS = 200
OUTPUT_TOKENS = 50
REASONING_TOKENS = 10  # a part of OUTPUT_TOKENS

PIECES_PER_SECOND = 5
IN_EVERY_PROMPT = "in a supervised coding run"


@dataclass
class Request:
    model: str
    effort: str | None
    prompt: str
    tools: list[str]
    schema: dict | None
    tool_results: list[str]
    turns_taken: int


@dataclass
class Call:
    name: str
    arguments: dict | str  # a string for a tool that takes free text


@dataclass
class Reply:
    text: str = ""
    call: Call | None = None
    cut_short_by: str | None = None
    seconds: float = 0
    expires_key: bool = False

    def pieces(self, text):
        """One for each delta. None is empty, so a short text comes in fewer and slower pieces."""
        count = max(1, min(len(text), round(self.seconds * PIECES_PER_SECOND)))
        return [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]


class Refusal(Exception):
    """An HTTP error. `kind` is a key of each wire format's ERRORS."""

    def __init__(self, kind, message=None, retry_after=None):
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after


def require(condition, message):
    if not condition:
        raise Refusal("invalid", message)


def latest_attempt(messages):
    """Leaves out the earlier attempts of a continued session."""
    prompts = [
        index
        for index, message in enumerate(messages)
        if message.get("role") == "user" and IN_EVERY_PROMPT in str(message)
    ]
    return messages[prompts[-1] :] if len(prompts) > 1 else messages
