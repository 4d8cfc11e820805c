"""Stands for `python -m unittest`, selects tests by name and reports each."""

from __future__ import annotations

import inspect
import os
import sys
import traceback
import unittest
from collections.abc import Iterator
from typing import Any

import autocode_mutants as mutants
import autocode_report as probe


def file_of(thing: Any) -> str:
    return getattr(sys.modules.get(getattr(thing, "__module__", "")), "__file__", None) or ""


class Result(unittest.TextTestResult):
    """Subtests count as their test."""

    has_failed = False

    def tell(self, test: Any, outcome: str, detail: str = "") -> None:
        title = getattr(test, "_testMethodName", "")
        if not title or type(test).__name__ == "_FailedTest":
            # A module that cannot be imported, or a class that cannot be set up.
            if outcome != "skipped" and detail:
                probe.record(fault=probe.text(detail))
        elif not self.has_failed:
            unit, file = file_of(type(test)), file_of(inspect.unwrap(getattr(test, title)))
            example = getattr(test, "_dt_test", None)
            unit, file, title = (example.filename or "", example.filename, "") if example else (unit, file, title)
            probe.record(name=test.id(), unit=unit, file=file, title=title, outcome=outcome, detail=probe.text(detail))

    def fail(self, test: Any, error: Any) -> None:
        outcome = "failed" if issubclass(error[0], AssertionError) else "broken"
        self.tell(test, outcome, "".join(traceback.format_exception(*error)))
        self.has_failed = True

    def startTest(self, test: Any) -> None:
        super().startTest(test)
        self.has_failed = False
        self.tell(test, "broken")

    def addSuccess(self, test: Any) -> None:
        super().addSuccess(test)
        self.tell(test, "passed")

    def addSkip(self, test: Any, reason: str) -> None:
        super().addSkip(test, reason)
        self.has_failed = self.has_failed and hasattr(test, "test_case")
        self.tell(getattr(test, "test_case", test), "skipped", reason)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        super().addExpectedFailure(test, err)
        self.tell(test, "skipped", "It is expected to fail.")

    def addFailure(self, test: Any, err: Any) -> None:
        super().addFailure(test, err)
        self.fail(test, err)

    def addError(self, test: Any, err: Any) -> None:
        super().addError(test, err)
        self.fail(test, err)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        super().addSubTest(test, subtest, err)
        if err is not None:
            self.fail(test, err)


def wanted(suite: Any) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from wanted(test)
        elif probe.is_wanted(test.id()) or type(test).__name__ == "_FailedTest":
            yield test


class Runner(unittest.TextTestRunner):
    def _makeResult(self) -> Result:
        return Result(self.stream, self.descriptions, self.verbosity)

    def run(self, test: Any) -> Any:
        self.failfast = probe.ORDERS["stops_early"]
        mutants.serve()
        result = super().run(unittest.TestSuite(wanted(test)) if probe.NAMES else test)
        probe.finish(COVERAGE)
        return result


COVERAGE = probe.start_coverage()
sys.path[0] = os.getcwd()
unittest.main(module=None, testRunner=Runner)
