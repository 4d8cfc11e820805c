"""Attaches a plugin to pytest that selects tests by name and reports each."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import autocode_compiled
import autocode_mutants as mutants
import autocode_report as probe
import pluggy

hook = pluggy.HookimplMarker("pytest")


class Reporter:
    def __init__(self, call: probe.Call) -> None:
        self.call = call
        self.root = Path.cwd()
        # For each test so far: its outcome, what it printed, and the messages of its failures.
        self.results: dict[str, tuple[str, str, str]] = {}

    @hook(tryfirst=True, hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Any:
        autocode_compiled.keep_rewritten_tests(early_config)
        if probe.IS_SELECTIVE:
            # The project's own coverage would only slow a selection down, and get in the way of ours.
            early_config.known_args_namespace.cov_source = []
        yield

    @hook(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> None:
        self.root = Path(str(config.rootdir))
        config.option.maxfail = int(probe.MODE["stops_early"])
        config.option.continue_on_collection_errors = True
        if not probe.IS_SELECTIVE:
            return
        # The whole suite's run has shown the traceback, which costs a parse of every frame's file.
        config.option.tbstyle = "line"
        # A selection is made, measured and forked in this process, which the workers of xdist would bypass.
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        if self.call.units and not self.call.lists:
            config.args = [path for path in self.call.units if os.path.exists(path)] or [os.devnull]

    @hook(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        for item in items:
            if not self.call.is_wanted(item.nodeid):
                self.call.pass_over(item.nodeid, str(self.root / item.nodeid.split("::")[0]))
        items[:] = [item for item in items if self.call.is_wanted(item.nodeid)]

    def pytest_collection_finish(self, session: Any) -> None:
        for item in session.items if mutants.BATCH else []:
            # Nobody reads how a mutant fails, and saying it takes longer than most tests do.
            item.repr_failure = lambda *_, **__: "failed"
        if wanted := mutants.serve(self.call):
            session.items[:] = [item for item in session.items if item.nodeid in wanted]

    def pytest_collectreport(self, report: Any) -> None:
        unit = str(self.root / report.nodeid.split("::")[0])
        if report.failed:
            self.call.record(fault=probe.text(report.longrepr), unit=unit)
        elif report.skipped:
            self.call.record(skipped_file=probe.text(report.longrepr), unit=unit, outcome="skipped")

    def pytest_runtest_logstart(self, nodeid: str, location: tuple[str, object, str]) -> None:
        self.results[nodeid] = ("skipped", "", "")
        self.tell(nodeid, location, "broken", "It did not finish.", "")

    def pytest_runtest_logreport(self, report: Any) -> None:
        outcome, detail, causes = self.results.get(report.nodeid, ("skipped", "", ""))
        if report.failed:
            cause = str(getattr(getattr(report.longrepr, "reprcrash", None), "message", ""))
            if outcome != "failed":
                is_assertion = report.when == "call" and cause.startswith(("assert", "AssertionError", "Failed"))
                outcome, detail = "failed" if is_assertion else "broken", f"{cause}\n{report.longrepr}"
            self.results[report.nodeid] = (outcome, detail, f"{causes}{cause}\n")
        elif outcome in ("skipped", "passed") and (report.skipped or report.when == "call"):
            is_pass = report.passed and not hasattr(report, "wasxfail")
            self.results[report.nodeid] = ("passed", "", "") if is_pass else ("skipped", str(report.longrepr), "")

    def pytest_runtest_logfinish(self, nodeid: str, location: tuple[str, object, str]) -> None:
        self.tell(nodeid, location, *self.results[nodeid])

    # A fork ends here, before other plugins write their caches and reports.
    @hook(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus in (0, 1, 5):
            self.call.finish()

    def tell(self, nodeid: str, location: tuple[str, object, str], outcome: str, detail: str, cause: str) -> None:
        unit, file = (str(self.root / path) for path in (nodeid.split("::")[0], location[0]))
        title = "" if location[2].startswith("[doctest]") else nodeid.split("[")[0].split("::")[-1]
        said = {"detail": probe.text(detail), "cause": probe.text(cause)}
        self.call.record(key=nodeid, name=nodeid, unit=unit, file=file, title=title, outcome=outcome, **said)


# The reporter of a call that has begun, until pytest has made the configuration to register it with.
_waiting: list[Reporter] = []


def watched(main: Callable[..., int]) -> Callable[..., int]:
    @functools.wraps(main)
    def run(*arguments: Any, **options: Any) -> int:
        if not probe.is_watched():
            return main(*arguments, **options)
        call = probe.begin("pytest")
        if call is None:
            return 0
        mutants.trace_loading()
        probe.start_coverage()
        _waiting[:] = [Reporter(call)]
        exit_code = main(*arguments, **options)
        if _waiting:
            # It has answered a question such as --version, and had no tests to run.
            call.finish()
        call.end(int(exit_code))
        return 0 if probe.KEEPS_GOING else exit_code

    return run


def attach(module: Any) -> None:
    """`module` is `_pytest.config`. Every way to start pytest goes through its `main` or its `_main`."""
    get_config = module.get_config

    @functools.wraps(get_config)
    def get_watched_config(*arguments: Any, **options: Any) -> Any:
        config = get_config(*arguments, **options)
        if _waiting:
            config.pluginmanager.register(_waiting.pop())
        return config

    module.get_config = get_watched_config
    for name in ("main", "_main"):
        if hasattr(module, name):
            setattr(module, name, watched(getattr(module, name)))
