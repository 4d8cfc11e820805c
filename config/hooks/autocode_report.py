"""What the adapters for pytest and unittest share: the record of a call, its order, its report, and coverage."""

from __future__ import annotations

import importlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

from autocode_watch import FIRST_ENVIRONMENT, FIRST_FOLDER, WATCH

with open(os.path.join(WATCH, "mode.json"), encoding="utf-8") as _file:
    MODE = json.load(_file)
MODE["measured"] = [path for path in MODE["measured"] if path.endswith(".py")]
IS_SELECTIVE = os.path.exists(os.path.join(WATCH, "selective"))
KEEPS_GOING = os.path.exists(os.path.join(WATCH, "keep-going"))
# Tests replace `open` and the file system, so a report is written through a descriptor.
_write = os.write
_coverage: list[Any] = []


def start_coverage() -> None:
    if MODE["measured"] and not _coverage:
        _coverage.append(None)
        _coverage[0] = importlib.import_module("coverage").Coverage(data_file=None, config_file=False)
        _coverage[0].start()


def text(value: object) -> str:
    """The start of a long failure has the test's own line, and the end has the error."""
    whole = str(value)
    short = whole if len(whole) <= 4000 else f"{whole[:2000]}\n…\n{whole[-2000:]}"
    return short.encode(errors="replace").decode()


def terminated(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\0" for word in words))


def own_arguments() -> list[str]:
    words: list[str] | None = getattr(sys, "orig_argv", None)
    if words is None:
        with open("/proc/self/cmdline", "rb") as file:
            words = os.fsdecode(file.read()).split("\0")[:-1]
    return [sys.executable, *words[1:]]


def claim(runner: str) -> str:
    """Makes the folder for the next call of this runner from this folder, and returns its path below `calls`."""
    for number in itertools.count(int(os.environ.get("AUTOCODE_FIRST_CALL", "1"))):
        place = f"{runner}{FIRST_FOLDER}/@{number}"
        try:
            os.makedirs(os.path.join(WATCH, "calls", place))
        except FileExistsError:
            continue
        break
    return place


class Call:
    """One run of a test runner in this process."""

    def __init__(self, place: str, order: dict[str, Any]) -> None:
        self.folder = os.path.join(WATCH, "calls", place)
        self.units, self.names = order.get("units", []), set(order.get("names", []))
        self.lists = bool(order.get("lists"))
        self.outcomes: dict[object, object] = {}
        self.is_finished = False
        # The name of the test that was last heard of.
        self.current = ""
        # Takes the place of the report in a fork, and is told whether a test has failed.
        self.on_finish: Callable[[bool], None] | None = None
        with open(os.path.join(WATCH, "index"), "ab") as index:
            index.write(terminated([place]))
        self.write("arguments", terminated(own_arguments()))
        self.write("environment", terminated(f"{name}={value}" for name, value in FIRST_ENVIRONMENT.items()))
        self.report = os.open(os.path.join(self.folder, "report"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # Whatever a test starts is part of that test, and is not watched.
        del os.environ["AUTOCODE_WATCH"]
        self.search_path = os.environ.get("PATH", "")
        os.environ["PATH"] = self.search_path.replace(f"{WATCH}/shims:", "")

    def write(self, name: str, content: bytes) -> None:
        with open(os.path.join(self.folder, name), "wb") as file:
            file.write(content)

    def is_wanted(self, name: str) -> bool:
        """A name with no parameters stands for all cases of its test."""
        return not self.names or name in self.names or name.split("[")[0] in self.names

    def pass_over(self, name: str, unit: str) -> None:
        if self.lists:
            _write(self.report, json.dumps({"listed": True, "name": name, "unit": unit}).encode() + b"\n")

    def record(self, **fields: object) -> None:
        """A later record with the same `key` replaces an earlier one."""
        self.outcomes[fields.get("key")] = fields.get("outcome", "broken")
        self.current = str(fields.get("name", ""))
        if not self.on_finish:
            _write(self.report, json.dumps(fields).encode() + b"\n")

    def finish(self) -> None:
        """Says that every test has had its turn."""
        if self.is_finished:
            return
        self.is_finished = True
        if self.on_finish:
            has_failed = not set(self.outcomes.values()) <= {"passed", "skipped"}
            if has_failed:
                self.write("killer", self.current.encode(errors="replace"))
            self.on_finish(has_failed)
        for coverage in _coverage:
            coverage.stop()
            lcov = ""
            for path in MODE["measured"]:
                _, statements, _, missing, _ = coverage.analysis2(path)
                lines = "".join(f"DA:{line},{int(line not in missing)}\n" for line in statements)
                lcov += f"SF:{path}\n{lines}end_of_record\n"
            self.write("lcov.info", lcov.encode())
        self.record(end=True)

    def end(self, exit_code: int) -> None:
        self.write("exit", b"%d\n" % exit_code)
        os.environ.update(AUTOCODE_WATCH=WATCH, PATH=self.search_path)


def is_watched() -> bool:
    return "AUTOCODE_WATCH" in os.environ


def begin(runner: str) -> Call | None:
    """Returns None if only other calls are wanted."""
    place = claim(runner)
    order = os.path.join(WATCH, "orders", place, "order.json")
    if not os.path.exists(order):
        return None if IS_SELECTIVE else Call(place, {})
    with open(order, encoding="utf-8") as file:
        return Call(place, json.load(file))
