"""What the probes for pytest and unittest share: the runner's orders, its report, and coverage."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable
from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
# A test that starts a test runner of its own must not write to this report.
IS_OURS = os.environ.pop("AUTOCODE_PROBE", None) is not None

with open(os.path.join(FOLDER, "orders.json"), encoding="utf-8") as _file:
    ORDERS = json.load(_file)
UNITS = {test["unit"] for test in ORDERS["only"]}
NAMES = {test["name"] for test in ORDERS["only"]}
# A descriptor, since tests replace `open` and the file system.
_REPORT = os.open(os.path.join(FOLDER, "report"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
_write = os.write
_outcomes: dict[object, object] = {}
# Takes the place of the report, and is told whether a test has failed.
on_finish: Callable[[bool], None] | None = None


def record(**fields: object) -> None:
    """A later record of a test replaces an earlier one."""
    _outcomes[fields.get("name")] = fields.get("outcome", "broken")
    if IS_OURS and not on_finish:
        _write(_REPORT, json.dumps(fields).encode() + b"\n")


def text(value: object) -> str:
    return str(value)[-4000:].encode(errors="replace").decode()


def is_wanted(name: str) -> bool:
    return not NAMES or name in NAMES


def start_coverage() -> Any:
    if not (IS_OURS and ORDERS["measured"]):
        return None
    coverage = importlib.import_module("coverage").Coverage(data_file=None, config_file=False)
    coverage.start()
    return coverage


def finish(coverage: Any) -> None:
    if on_finish:
        on_finish(not set(_outcomes.values()) <= {"passed", "skipped"})
    if coverage is not None:
        coverage.stop()
        with open(os.path.join(FOLDER, "lcov.info"), "w", encoding="utf-8") as lcov:
            for path in ORDERS["measured"]:
                _, statements, _, missing, _ = coverage.analysis2(path)
                lines = "".join(f"DA:{line},{int(line not in missing)}\n" for line in statements)
                lcov.write(f"SF:{path}\n{lines}end_of_record\n")
    record(end=True)
