"""Attaches to unittest's runner, whichever program starts it, and selects tests by name and reports each."""

from __future__ import annotations

import functools
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import autocode_mutants as mutants
import autocode_report as probe


def file_of(thing: Any) -> str:
    return getattr(sys.modules.get(getattr(thing, "__module__", "")), "__file__", None) or ""


def could_not_load(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


class Reporter:
    """Hears what a result object is told. Subtests count as their test."""

    def __init__(self, call: probe.Call) -> None:
        self.call = call
        self.tests_begun = 0
        self.current = ""
        # The outcome and the traceback of the current test's first failure, and the message of each.
        self.failure: tuple[str, str] | None = None
        self.causes = ""

    def listen_to(self, result: Any) -> Any:
        def both(own: Callable[..., None], ours: Callable[..., None], *arguments: Any) -> None:
            own(*arguments)
            ours(*arguments)

        listeners: dict[str, Callable[..., None]] = {
            "startTest": self.start,
            "addSuccess": lambda test: self.tell(test, "passed"),
            "addSkip": self.skip,
            "addExpectedFailure": lambda test, _: self.tell(test, "skipped", "It is expected to fail."),
            "addFailure": self.fail,
            "addError": self.fail,
            "addSubTest": lambda test, _, error: self.fail(test, error) if error else None,
        }
        for name, listener in listeners.items():
            setattr(result, name, functools.partial(both, getattr(result, name), listener))
        return result

    def start(self, test: Any) -> None:
        self.tests_begun, self.failure, self.causes = self.tests_begun + 1, None, ""
        self.tell(test, "broken")

    def skip(self, test: Any, reason: str) -> None:
        if not hasattr(test, "test_case"):
            # Some releases do not start a test that they skip.
            self.tests_begun += test.id() != self.current
            self.failure = None
        self.tell(getattr(test, "test_case", test), "skipped", reason)

    def fail(self, test: Any, error: Any) -> None:
        outcome = "failed" if issubclass(error[0], AssertionError) else "broken"
        detail = "".join(traceback.format_exception(*error))
        if could_not_load(test) or not hasattr(test, "_testMethodName"):
            # A module that cannot be imported, or a class that cannot be set up.
            self.call.record(fault=probe.text(detail))
            return
        self.failure = self.failure or (outcome, detail)
        self.causes += "".join(traceback.format_exception_only(*error[:2]))
        self.tell(test, outcome)

    def tell(self, test: Any, outcome: str, detail: str = "") -> None:
        title = getattr(test, "_testMethodName", "")
        if not title or could_not_load(test):
            return
        self.current = test.id()
        outcome, detail = self.failure or (outcome, detail)
        unit, file = file_of(type(test)), file_of(inspect.unwrap(getattr(test, title)))
        example = getattr(test, "_dt_test", None)
        unit, file, title = (example.filename or "", example.filename, "") if example else (unit, file, title)
        said = {"detail": probe.text(detail), "cause": probe.text(self.causes)}
        key = str(self.tests_begun)
        self.call.record(key=key, name=test.id(), unit=unit, file=file, title=title, outcome=outcome, **said)


def wanted(suite: Any, call: probe.Call) -> Iterator[Any]:
    if not hasattr(suite, "__iter__"):
        if call.is_wanted(suite.id()) or could_not_load(suite):
            yield suite
        else:
            example = getattr(suite, "_dt_test", None)
            call.pass_over(suite.id(), (example.filename or "") if example else file_of(type(suite)))
        return
    for test in suite:
        yield from wanted(test, call)


def attach(unittest: Any) -> None:
    run = unittest.TextTestRunner.run

    @functools.wraps(run)
    def watched_run(runner: Any, suite: Any) -> Any:
        if not probe.is_watched():
            return run(runner, suite)
        call = probe.begin("unittest")
        if call is None:
            result = unittest.TestResult()
        else:
            make_result = runner._makeResult
            runner._makeResult = lambda: Reporter(call).listen_to(make_result())
            runner.failfast = probe.MODE["stops_early"]
            call.names = mutants.serve(call) or call.names
            result = run(runner, unittest.TestSuite(wanted(suite, call)) if call.names else suite)
            del runner._makeResult
            call.finish()
            call.end(int(not result.wasSuccessful()))
        if probe.KEEPS_GOING:
            # The program around the runner takes its exit code from these.
            result.failures, result.errors, result.unexpectedSuccesses = [], [], []
            result.testsRun = result.testsRun or 1
        return result

    unittest.TextTestRunner.run = watched_run
    # The tests are imported before the runner is called.
    mutants.trace_loading()
    probe.start_coverage()
