"""Records what the copies of a test would have asserted on. `src/proof/probing/observations.rs` describes the log.

Its `main` runs copies outside the test runner.
"""

from __future__ import annotations

import atexit
import builtins
import contextlib
import json
import os
import pickle
import subprocess
import sys
import time
from typing import Any

MAX_RECORDS = 400
MAX_DEPTH = 5
RUNNERS = ("pytest", "_pytest", "pluggy", "unittest")
LOG = os.environ.get("AUTOCODE_PROBE_LOG", os.devnull)

# Tests replace the clock and the file system.
_now, _write = time.monotonic, os.write
_log = os.open(LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
_started: dict[int, float] = {}
_copy = _records = 0
# What is needed to make each call of a copy again, and the variables under which the last was made.
_calls: list[bytes] = []
_variables: dict[str, str] = {}


def record(site: int, kind: str, *values: str) -> None:
    global _records
    _records += 1
    if _records <= MAX_RECORDS:
        fields = [str(_copy), str(site), kind, *(value[:4000] for value in values)]
        line = "\t".join(field.replace("\t", "\\t").replace("\n", "\\n") for field in fields)
        _write(_log, line.encode(errors="replace") + b"\n")


def describe(value: Any, depth: int = 0) -> str:
    if depth > MAX_DEPTH:
        return "..."
    if type(value) in (list, tuple):
        return "[" + ", ".join(describe(item, depth + 1) for item in value[:200]) + "]"
    if type(value) in (set, frozenset):
        return "{" + ", ".join(sorted(describe(item, depth + 1) for item in value)) + "}"
    if type(value) is dict:
        return "{" + ", ".join(f"{key!r}: {describe(item, depth + 1)}" for key, item in value.items()) + "}"
    kind: Any = type(value)
    if kind.__repr__ is object.__repr__:
        return str(kind.__name__) + describe(dict(getattr(value, "__dict__", {})), depth + 2)
    return repr(value)


class Step:
    """Observes one statement, and keeps its error from ending the test. It also stands in for `pytest.raises`."""

    def __init__(self, site: int) -> None:
        self.site = site

    def __enter__(self) -> Step:
        return self

    def __exit__(self, kind: Any, error: Any, _: Any) -> bool:
        self.value = self.exception = error
        if error is not None:
            record(self.site, "raised", f"{kind.__name__}: {error}")
        return kind is not KeyboardInterrupt

    def see(self, *values: Any) -> None:
        record(self.site, "saw", *map(describe, values))

    def call(self, function: Any, *arguments: Any, **options: Any) -> None:
        self.see(function(*arguments, **options))


def begin(copy: int, first_copy: int, milliseconds: int, goes_outside: int) -> bool:
    """Returns false once the copies of this test have had their time."""
    global _copy, _records
    if (_now() - _started.setdefault(first_copy, _now())) * 1000 > milliseconds:
        return False
    _copy, _records = copy, 0
    record(0, "began")
    if goes_outside and not LOG.endswith((".plain", ".disguised")):
        remember_call(sys._getframe(1))
    return True


def remember_call(frame: Any) -> None:
    arguments = dict(frame.f_locals)
    owner = type(arguments.pop("self")).__name__ if "self" in arguments else ""
    call = (frame.f_globals["__file__"], frame.f_globals["__package__"], owner, frame.f_code.co_name, arguments)
    # A test whose fixtures cannot be handed to another process is not run outside.
    with contextlib.suppress(Exception):
        _calls.append(pickle.dumps(call))
        _variables.update(os.environ)


@atexit.register
def run_outside() -> None:
    """Makes the remembered calls in a plain process, and in one that only looks like the runner's."""
    if not _calls:
        return
    plain = {name: value for name, value in _variables.items() if not name.startswith(("PYTEST_", "COV_CORE_"))}
    runners = [name for name in ("pytest", "unittest") if name in sys.modules]
    order = {"path": sys.path, "argv": sys.argv, "runners": runners, "calls": [call.hex() for call in _calls]}
    command = [sys.executable, "-c", "import autocode_observe; autocode_observe.main()"]
    for look, variables in (("plain", plain), ("disguised", _variables)):
        variables = {**variables, "AUTOCODE_PROBE_LOG": f"{LOG}.{look}"}
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run(command, input=json.dumps(order).encode(), env=variables, timeout=10, check=False)


def import_unseen(hidden: dict[str, Any], name: str, *rest: Any) -> Any:
    """Imports for the test's own file. The product finds no runner among the loaded modules."""
    if name.split(".")[0] not in RUNNERS:
        return builtins.__import__(name, *rest)
    sys.modules.update(hidden)
    module = builtins.__import__(name, *rest)
    hidden.update({own: sys.modules.pop(own) for own in list(sys.modules) if own.split(".")[0] in RUNNERS})
    return module


def main() -> None:
    order = json.load(sys.stdin)
    sys.path[:] = order["path"]
    is_plain = LOG.endswith(".plain")
    hidden: dict[str, Any] = {}
    own_builtins = dict(vars(builtins))
    if is_plain:
        own_builtins["__import__"] = lambda *arguments: import_unseen(hidden, *arguments)
    else:
        sys.argv[:] = order["argv"]
        for runner in order["runners"]:
            __import__(runner)
    files: dict[str, dict[str, Any]] = {}
    for call in order["calls"]:
        file, package, owner, name, arguments = pickle.loads(bytes.fromhex(call))
        if file not in files:
            files[file] = {"__name__": "app", "__file__": file, "__package__": package, "__builtins__": own_builtins}
            with open(file, "rb") as source:
                exec(compile(source.read(), "app.py" if is_plain else file, "exec"), files[file])
        function = getattr(files[file][owner], name) if owner else files[file][name]
        if is_plain:
            function.__code__ = function.__code__.replace(co_name="main")
        if owner:
            arguments["self"] = files[file][owner]()
            if hasattr(arguments["self"], "setUp"):
                arguments["self"].setUp()
        function(**arguments)
