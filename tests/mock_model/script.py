"""Chooses the model's next turn from a script.

A script is a list of conversations, of which the first that fits a request answers it:

    {"when": "regular expression that the prompt matches", "turns": [TURN, ...]}

A named group of `when` fills each `<<name>>` in the turns. A turn has these keys:

    say        text, alone or before a call
    shell      a command for whichever shell tool the program offers
    tool       a tool to call with `arguments`, whether or not the program has it
    report     the final answer, through structured output where the program asks for that
    wrap       text around a report that nothing holds to a schema, with `{}` where the report goes
    trickle    the seconds over which the reply arrives, in small pieces
    cut        ends the reply early: output_limit or content_filter
    fail       answers with an error: auth, rate_limit, quota, server or overloaded; or `never` answers at all
    times      how often `fail` happens before the rest of the turn does (default: always)
    expire     after this turn the key is refused, until it is renewed
    retry_after  the seconds that `fail` asks the program to wait

The request itself shows how far its conversation has come, so a restarted program starts from the first turn again.
So does a new prompt in a continued session.
"""

import json
import re
import threading
from collections import Counter

from exchange import Call, Refusal, Reply, require


def codex_arguments(command):
    return {"cmd": command, "yield_time_ms": 30_000}


SHELL_TOOLS = {
    "exec_command": codex_arguments,
    # Codex gives its newer models one tool, which runs JavaScript that calls the others.
    "exec": lambda command: f"text(await tools.exec_command({json.dumps(codex_arguments(command))}))",
    "Bash": lambda command: {"command": command, "description": "Run a command"},
    "bash": lambda command: {"command": command, "description": "Run a command"},
    "run_shell_command": lambda command: {"command": command, "description": "Run a command"},
}
REPORT_TOOL = "StructuredOutput"


class Script:
    def __init__(self, conversations):
        self.conversations = conversations
        self.failures = Counter()

    def reply(self, request):
        if not request.tools:
            # Programs ask on the side for titles and summaries, and Gemini CLI for the model that suits a task.
            return Reply(json.dumps(plainest(request.schema)) if request.schema else "Untitled")
        place, turn = self.find_turn(request)
        if "fail" in turn and self.failures[place] < turn.get("times", float("inf")):
            self.failures[place] += 1
            if turn["fail"] == "never":
                threading.Event().wait()
            raise Refusal(turn["fail"], retry_after=turn.get("retry_after"))
        return perform(turn, request)

    def find_turn(self, request):
        for index, conversation in enumerate(self.conversations):
            if match := re.search(conversation["when"], request.prompt, re.DOTALL):
                require(request.turns_taken < len(conversation["turns"]), "The script has no more turns.")
                turn = json.dumps(conversation["turns"][request.turns_taken])
                for name, value in match.groupdict().items():
                    turn = turn.replace(f"<<{name}>>", json.dumps(value)[1:-1])
                return (index, request.turns_taken), json.loads(turn)
        raise Refusal("invalid", "The script has no conversation for this prompt.")


def plainest(schema):
    """A value that fits."""
    if "properties" in schema:
        return {name: plainest(inner) for name, inner in schema["properties"].items()}
    usual = {"string": "Untitled", "boolean": False, "array": []}.get(str(schema.get("type")).lower(), 1)
    return schema.get("enum", [usual])[0]


def perform(turn, request):
    reply = Reply(turn.get("say", ""), cut_short_by=turn.get("cut"), seconds=turn.get("trickle", 0))
    reply.expires_key = turn.get("expire", False)
    if "shell" in turn:
        name = next((name for name in SHELL_TOOLS if name in request.tools), None)
        require(name, f"The script needs a shell, and the tools are {request.tools}.")
        reply.call = Call(name, SHELL_TOOLS[name](turn["shell"]))
    elif "tool" in turn:
        reply.call = Call(turn["tool"], turn["arguments"])
    elif "report" in turn:
        if REPORT_TOOL in request.tools:
            reply.call = Call(REPORT_TOOL, turn["report"])
        elif request.schema:
            reply.text = json.dumps(turn["report"])
        else:
            reply.text = turn.get("wrap", "{}").replace("{}", json.dumps(turn["report"], indent=2))
    return reply
