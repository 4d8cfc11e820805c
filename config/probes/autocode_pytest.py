"""A pytest plugin that selects tests by name and reports each. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import autocode_mutants as mutants
import autocode_report as probe
import pytest

COVERAGE = probe.start_coverage()
os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").replace("-p autocode_pytest", "")
results: dict[str, tuple[str, str]] = {}
root = [Path.cwd()]


@pytest.hookimpl(tryfirst=True, hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Any:
    """The project's own coverage would judge a part of the suite by the threshold for the whole."""
    early_config.known_args_namespace.cov_source = []
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    root[0] = Path(str(config.rootdir))
    config.option.maxfail = int(probe.ORDERS["stops_early"])
    config.option.continue_on_collection_errors = True
    config.option.color = "no"
    if probe.NAMES:
        # The whole suite's run has shown the traceback, which costs a parse of every frame's file.
        config.option.tbstyle = "line"
    # Workers would not load this plugin.
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist = 0, "no"
    if probe.UNITS:
        config.args = [os.path.join(probe.ORDERS["root"], unit) for unit in sorted(probe.UNITS)]
        config.args = [path for path in config.args if os.path.exists(path)] or [os.devnull]


def pytest_collection_modifyitems(items: list[Any]) -> None:
    items[:] = [item for item in items if probe.is_wanted(item.nodeid)]


def pytest_collection_finish() -> None:
    mutants.serve()


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        probe.record(fault=probe.text(report.longrepr), unit=str(root[0] / report.nodeid.split("::")[0]))


def pytest_runtest_logstart(nodeid: str, location: tuple[str, object, str]) -> None:
    results[nodeid] = ("skipped", "")
    tell(nodeid, location, "broken", "It did not finish.")


def pytest_runtest_logreport(report: Any) -> None:
    outcome, _ = results[report.nodeid]
    if report.failed and outcome != "failed":
        cause = str(getattr(getattr(report.longrepr, "reprcrash", None), "message", ""))
        is_assertion = report.when == "call" and cause.startswith(("assert", "AssertionError", "Failed"))
        results[report.nodeid] = ("failed" if is_assertion else "broken", f"{cause}\n{report.longrepr}")
    elif report.when == "call" and outcome in ("skipped", "passed"):
        is_pass = report.passed and not hasattr(report, "wasxfail")
        results[report.nodeid] = ("passed" if is_pass else "skipped", "")


def pytest_runtest_logfinish(nodeid: str, location: tuple[str, object, str]) -> None:
    tell(nodeid, location, *results[nodeid])


def pytest_sessionfinish(exitstatus: int) -> None:
    if exitstatus in (0, 1, 5):
        probe.finish(COVERAGE)


def tell(nodeid: str, location: tuple[str, object, str], outcome: str, detail: str) -> None:
    unit, file = (str(root[0] / path) for path in (nodeid.split("::")[0], location[0]))
    title = "" if location[2].startswith("[doctest]") else nodeid.split("[")[0].split("::")[-1]
    probe.record(name=nodeid, unit=unit, file=file, title=title, outcome=outcome, detail=probe.text(detail[:4000]))
