"""Tries many mutants after one start of the test runner, each in a fork that is made once the tests are loaded.

A fork takes the mutant's code into the functions that are already defined. That misses whatever loading has done with
the old code, so a mutant of code that has run gets no fate here.

A first fork finds out which tests enter which functions. A mutant then meets the test that has caught the last one,
then the others that enter its function, and all of the tests only if it has survived those.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, FunctionType, GeneratorType
from typing import Any

import autocode_compiled
import autocode_report as probe
from autocode_watch import WATCH

BATCH = probe.MODE["batch"]
# Not 0, with which a mutant could end the process early.
SURVIVED = 77
_has_run: dict[int, CodeType] = {}

# A mutant may compute for ten times as long as the tests do without it, and for this many seconds more. A busy machine
# does not use that time up, as it would time on the clock.
SPARE_CPU_SECONDS = 5
# What tests could keep a result with, besides a file that they open for writing.
WAYS_OUT = (
    "os.rename",
    "os.system",
    "os.exec",
    "os.posix_spawn",
    "os.fork",
    "subprocess.",
    "sqlite3.",
    "socket.connect",
)
# Nothing that one run of the tests writes in these is read by another.
OWN_PLACES = ("__pycache__", ".pytest_cache", "/pytest-of-", "/dev/", WATCH, autocode_compiled.FOLDER)
_ways_out_taken: set[str] = set()

Swaps = list[tuple[FunctionType, CodeType]]


def _note(frame: FrameType, _event: str, _argument: object) -> None:
    _has_run[id(frame.f_code)] = frame.f_code


def _note_a_way_out(event: str, arguments: tuple[Any, ...]) -> None:
    opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not arguments[2] & os.O_EXCL
    if (opens_to_write and not isinstance(arguments[0], int)) or event.startswith(WAYS_OUT):
        target = str(arguments[0]) if arguments else ""
        # A temporary file is opened by the name of its folder.
        is_temporary = opens_to_write and os.path.isdir(target)
        if not is_temporary and not any(place in target for place in OWN_PLACES):
            _ways_out_taken.add(event)


def trace_loading() -> None:
    if BATCH:
        sys.addaudithook(_note_a_way_out)
        sys.settrace(_note)


def pairs(old: CodeType, new: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    """The code that differs, from the outermost in."""
    if old != new:
        yield old, new
        olds, news = ([one for one in code.co_consts if isinstance(one, CodeType)] for code in (old, new))
        for index in range(min(len(olds), len(news))):
            yield from pairs(olds[index], news[index])


def essence(code: CodeType) -> object:
    """What it does itself, apart from the code that it defines."""
    return code.co_code, code.co_names, [isinstance(one, CodeType) or repr(one) for one in code.co_consts]


def place_of(code: CodeType) -> str:
    return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}:{code.co_name}"


class Module:
    def __init__(self, path: str, functions: list[FunctionType]) -> None:
        self.path, self.source = Path(path), Path(path).read_bytes()
        self.code = compile(self.source, path, "exec", dont_inherit=True)
        self.has_run = {code for code in _has_run.values() if self.is_at(code.co_filename)}
        self.functions = [one for one in functions if self.is_at(one.__code__.co_filename)]
        is_loaded = any(self.is_at(getattr(module, "__file__", None)) for module in list(sys.modules.values()))
        # An import hook may have rewritten it, or it was loaded ahead of this probe.
        self.is_known = self.code in self.has_run or not (is_loaded or self.has_run)

    def is_at(self, path: object) -> bool:
        return isinstance(path, str) and path.endswith(self.path.name) and Path(path).resolve() == self.path.resolve()

    def changes(self, source: bytes) -> dict[CodeType, CodeType] | None:
        """The code that `source` has in another form, unless a fork cannot take that in."""
        try:
            changed = dict(pairs(self.code, compile(source, self.path, "exec", dont_inherit=True)))
        except SyntaxError:
            return None
        for old, new in changed.items():
            if old.co_freevars != new.co_freevars or (old in self.has_run and essence(old) != essence(new)):
                return None
        return changed

    def swaps(self, changed: dict[CodeType, CodeType]) -> Swaps:
        places = {place_of(code) for code in changed}
        near = (one for one in self.functions if place_of(one.__code__) in places)
        return [(one, changed[one.__code__]) for one in near if one.__code__ in changed]

    def write(self, source: bytes, stamp: int) -> None:
        """For a later import, or another process. Cached bytecode is told apart by the time."""
        self.path.write_bytes(source)
        os.utime(self.path, (stamp, stamp))


class InTheFork(Exception):
    """Takes a fork out of the loop over the mutants, and on to its tests. An empty list stands for all of them."""

    def __init__(self, tests: list[str]) -> None:
        self.tests = tests


class Forks:
    def __init__(self, call: probe.Call) -> None:
        self.call, self.limit = call, int(BATCH["seconds_each"])
        self.cpu_limit: int | None = None
        # The tests that enter each function, in the order in which they run.
        self.entered_by: dict[str, list[str]] = {}
        self.may_keep_results = True
        self.test_count = 0
        self.last_killer = ""
        self.passes_alone: dict[tuple[str, ...], bool] = {}

    def fork(self, swaps: Swaps, tests: list[str], prepare: Callable[[], None] | None = None) -> str:
        self.call.write("killer", b"")
        child = os.fork()
        if child == 0:
            os.setpgid(0, 0)
            if self.cpu_limit:
                resource.setrlimit(resource.RLIMIT_CPU, (self.cpu_limit, self.cpu_limit))
            for function, code in swaps:
                function.__code__ = code
            self.call.on_finish = lambda has_failed: os._exit(1 if has_failed else SURVIVED)
            if prepare:
                prepare()
            raise InTheFork(tests)
        handler = signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
        signal.alarm(self.limit)
        # The fork stays unreaped until its group is ended, so that no other can have its id.
        ending = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        signal.alarm(0)
        signal.signal(signal.SIGALRM, handler)
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)
        if ending and ending.si_code == os.CLD_KILLED and ending.si_status == signal.SIGKILL:
            return "timeout"
        return "survived" if ending and ending.si_status == SURVIVED else "caught"

    def survey(self, names: set[str]) -> bool:
        """Runs the tests with no mutant, to see what they enter in these files. Returns whether they pass."""

        def trace() -> None:
            entered: dict[str, dict[str, None]] = {}
            wanted = tuple(names)
            _ways_out_taken.discard("os.fork")

            def note(frame: FrameType, _event: str, _argument: object) -> None:
                if frame.f_code.co_filename.endswith(wanted):
                    entered.setdefault(place_of(frame.f_code), {})[self.call.current] = None

            def report(has_failed: bool) -> None:
                found = {place: list(tests) for place, tests in entered.items()}
                self.call.write("survey", json.dumps([found, bool(_ways_out_taken), len(self.call.outcomes)]).encode())
                os._exit(1 if has_failed else SURVIVED)

            self.call.on_finish = report
            sys.settrace(note)

        started = time.monotonic()
        if self.fork([], [], trace) != "survived":
            return False
        # Where the whole batch has little time, a few mutants that wait must not use it up.
        ample = SPARE_CPU_SECONDS + int(10 * (time.monotonic() - started))
        self.limit = min(self.limit, max(ample, BATCH["seconds"] // 8))
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.cpu_limit = SPARE_CPU_SECONDS + int(10 * (used.ru_utime + used.ru_stime))
        self.entered_by, self.may_keep_results, self.test_count = json.loads(self.read("survey"))
        return True

    def read(self, name: str) -> str:
        return Path(self.call.folder, name).read_text(errors="replace")

    def fate(self, module: Module, source: bytes, stamp: int) -> str | None:
        changed = module.changes(source)
        if changed is None:
            return None
        innermost = [place_of(old) for old, new in changed.items() if essence(old) != essence(new)]
        covering = list(dict.fromkeys(test for place in innermost for test in self.entered_by.get(place, [])))
        selections = [[self.last_killer]] if self.last_killer in covering and len(covering) > 1 else []
        if 0 < len(covering) < self.test_count:
            selections.append(covering)
        for tests in [*selections, []]:
            # A test that needs the ones before it fails without any mutant.
            if tests and tuple(tests) not in self.passes_alone:
                self.passes_alone[tuple(tests)] = self.fork([], tests) == "survived"
            if tests and not self.passes_alone[tuple(tests)]:
                continue
            module.write(source, stamp)
            fate = self.fork(module.swaps(changed), tests)
            module.write(module.source, stamp + 1)
            if fate != "survived":
                self.last_killer = self.read("killer")
                return fate
        # Forks share their copy, where a result that an earlier one has kept can hide a mutant.
        return None if self.may_keep_results else "survived"


def try_each(call: probe.Call) -> list[str | None]:
    deadline = time.monotonic() + BATCH["seconds"]
    objects = gc.get_objects()
    functions = [one for one in objects if type(one) is FunctionType]
    # One that is made holds on to its code, even before it has begun.
    for kind, name in ((GeneratorType, "gi_code"), (CoroutineType, "cr_code"), (AsyncGeneratorType, "ag_code")):
        _has_run.update((id(one), getattr(one, name)) for one in objects if type(one) is kind)
    modules = {path: Module(os.path.join(probe.MODE["root"], path), functions) for path in dict(BATCH["mutants"])}
    gc.freeze()
    forks = Forks(call)
    if not forks.survey({module.path.name for module in modules.values()}):
        return []
    fates: list[str | None] = []
    for path, (span, text) in BATCH["mutants"]:
        module, stamp = modules[path], 1_000_000_000 + 2 * len(fates)
        source = module.source[: span["start"]] + text.encode() + module.source[span["end"] :]
        has_time = deadline - time.monotonic() > 4 * forks.limit
        fates.append(forks.fate(module, source, stamp) if module.is_known and has_time else None)
    # Tests that leave something in each other's way would seem to catch every mutant.
    return fates if forks.fork([], []) == "survived" else []


def serve(call: probe.Call) -> set[str]:
    """With a batch, this returns only in a fork. It gives the tests to run there, or none if all of them are to run."""
    if not BATCH:
        return set()
    sys.settrace(None)
    try:
        if threading.active_count() == 1:
            call.write("fates", json.dumps(try_each(call)).encode())
    except InTheFork as fork:
        return set(fork.tests)
    os._exit(0)
