"""Tries many mutants after one start of the test runner, each in a fork that is made once the tests are loaded.

A fork takes the mutant's code into the functions that are already defined. That misses whatever loading has done with
the old code, so a mutant of code that has run gets no fate here.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, FunctionType, GeneratorType

import autocode_report as probe

BATCH = probe.MODE["batch"]
# Not 0, with which a mutant could end the process early.
SURVIVED = 77
_has_run: dict[int, CodeType] = {}

Swaps = list[tuple[FunctionType, CodeType]]


def _note(frame: FrameType, _event: str, _argument: object) -> None:
    _has_run[id(frame.f_code)] = frame.f_code


def trace_loading() -> None:
    if BATCH:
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

    def swaps(self, source: bytes) -> Swaps | None:
        try:
            changed = dict(pairs(self.code, compile(source, self.path, "exec", dont_inherit=True)))
        except SyntaxError:
            return None
        for old, new in changed.items():
            if old.co_freevars != new.co_freevars or (old in self.has_run and essence(old) != essence(new)):
                return None
        return [(one, changed[one.__code__]) for one in self.functions if one.__code__ in changed]

    def write(self, source: bytes, stamp: int) -> None:
        """For a later import, or another process. Cached bytecode is told apart by the time."""
        self.path.write_bytes(source)
        os.utime(self.path, (stamp, stamp))


def fork(call: probe.Call, swaps: Swaps, limit: int) -> str | None:
    """The fate, or None within the fork."""
    child = os.fork()
    if child == 0:
        os.setpgid(0, 0)
        for function, code in swaps:
            function.__code__ = code
        call.on_finish = lambda has_failed: os._exit(1 if has_failed else SURVIVED)
        return None
    started = time.monotonic()
    handler = signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(limit)
    # The fork stays unreaped until its group is ended, so that no other can have its id.
    ending = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    os.waitpid(child, 0)
    if time.monotonic() - started >= limit:
        return "timeout"
    return "survived" if ending and ending.si_status == SURVIVED else "caught"


def serve(call: probe.Call) -> None:
    """With a batch, this returns only in a fork, which goes on to run the tests."""
    if not BATCH:
        return
    sys.settrace(None)
    if threading.active_count() > 1:
        os._exit(0)
    limit, deadline = BATCH["seconds_each"], time.monotonic() + BATCH["seconds"]
    objects = gc.get_objects()
    functions = [one for one in objects if type(one) is FunctionType]
    # One that is made holds on to its code, even before it has begun.
    for kind, name in ((GeneratorType, "gi_code"), (CoroutineType, "cr_code"), (AsyncGeneratorType, "ag_code")):
        _has_run.update((id(one), getattr(one, name)) for one in objects if type(one) is kind)
    modules = {path: Module(os.path.join(probe.MODE["root"], path), functions) for path in dict(BATCH["mutants"])}
    gc.freeze()
    fates: list[str | None] = []
    for path, (span, text) in BATCH["mutants"]:
        module, stamp = modules[path], 1_000_000_000 + 2 * len(fates)
        source = module.source[: span["start"]] + text.encode() + module.source[span["end"] :]
        swaps = module.swaps(source) if module.is_known and deadline - time.monotonic() > 2 * limit else None
        fates.append(None)
        if swaps is not None:
            module.write(source, stamp)
            fates[-1] = fork(call, swaps, limit)
            if fates[-1] is None:
                return
            module.write(module.source, stamp + 1)
    # Tests that cannot be forked, or that leave something in each other's way, would seem to catch every mutant.
    control = fork(call, [], limit)
    if control is not None:
        call.write("fates", json.dumps(fates if control == "survived" else []).encode())
        os._exit(0)
