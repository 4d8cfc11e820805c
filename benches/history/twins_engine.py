"""A command engine for `twins.py`. Its Builder and its Tester apply the patches beside it, and all agents approve."""

import json
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
MILESTONE = {
    "id": "M1",
    "outcome": "Make the change",
    "criteria": ["C1"],
    "affected_paths": ["."],
    "validation_plan": ["ls"],
}
CONTRACT = {
    "outcome": "The change is made",
    "acceptance_criteria": [{"id": "C1", "criterion": "It does what the real commit does"}],
    "milestones": [MILESTONE],
}
SEEN = {"result": "PASS", "evidence": "It looks right."}
REPORTS = {
    "planner": {"contract": CONTRACT},
    "plan_reviewer": {"verdict": "ACCEPT"},
    "builder": {"status": "DONE", "summary": "It is made."},
    "tester": {
        "verdict": "PASS",
        "criteria": [{"id": "C1", **SEEN}],
        "flow": SEEN,
        "tests": [{"name": name, "criterion": "C1"} for name in (FOLDER / "tests").read_text().splitlines()],
    },
    "completion_reviewer": {"decision": "COMPLETE", "reason": "It is met."},
}

request = json.load(sys.stdin)
patch = FOLDER / f"{request['role']}.patch"
if patch.exists():
    subprocess.run(["git", "apply", "--whitespace=nowarn", patch], check=True)
print(json.dumps({"type": "report", "report": {"binding": request["handoff"]["binding"], **REPORTS[request["role"]]}}))
