"""Runs a project's own test runner and reads each test's outcome, under the runner's own name for it."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

Run = Callable[..., str]
Outcomes = Iterator[tuple[str, str]]


def pytest(run: Run, repo: Path) -> Outcomes:
    output = run(".venv/bin/python", "-m", "pytest", "--verbosity=1", "--color=no", "-rN", "--tb=no")
    for name, word in re.findall(r"^(\S+::.*) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b", output, re.M):
        yield name, {"PASSED": "pass", "FAILED": "fail", "ERROR": "fail"}.get(word, "skip")


def unittest(run: Run, repo: Path) -> Outcomes:
    output = run(".venv/bin/python", "-m", "unittest", "--verbose", "--buffer")
    for name, word in re.findall(r"^\w+ \(([\w.]+)\)(?:\n.*?)?? \.\.\. (ok|skipped|expected failure)?", output, re.M):
        yield name, {"ok": "pass", "": "fail"}.get(word, "skip")


def cargo(run: Run, repo: Path) -> Outcomes:
    # `--tests` leaves out the doctests, which go back with the product code. pairs.toml lists those that prove.
    output = run("cargo", "test", "--offline", "--no-fail-fast", "--tests")
    for name, word in re.findall(r"^test (\S+)(?: - should panic)? \.\.\. (ok|FAILED|ignored)", output, re.M):
        yield name, {"ok": "pass", "FAILED": "fail"}.get(word, "skip")


def go(run: Run, repo: Path) -> Outcomes:
    for line in re.findall(r"^\{.*", run("go", "test", "-json", "-count=1", "./..."), re.M):
        event = json.loads(line)
        if "Test" in event and event["Action"] in ("pass", "fail", "skip"):
            yield event["Test"], event["Action"]


def node(run: Run, repo: Path) -> Outcomes:
    output = run("node", "--test", "--test-reporter=tap")
    point = r"^( *)(?:# Subtest: (.*)|(ok|not ok) \d+ - .*?( # (?:SKIP|TODO).*)?\n((?s:.*?))^\1  \.\.\.)$"
    titles: list[str] = []
    for indent, title, word, skipped, details in re.findall(point, output, re.M):
        depth = len(indent) // 4
        if not word:
            titles[depth:] = [re.sub(r"\\([#\\])", r"\1", title)]
        elif "type: 'suite'" not in details and not titles[0].startswith(str(repo)):
            yield " > ".join(titles[: depth + 1]), "skip" if skipped else "pass" if word == "ok" else "fail"


def report(output: str) -> Iterator[tuple[Path, dict, str]]:
    """Reads the JSON report of Jest, which Vitest imitates."""
    for line in re.findall(r'^\{"num.*', output, re.M):
        for file in json.loads(line)["testResults"]:
            for test in file["assertionResults"]:
                yield Path(file["name"]), test, {"passed": "pass", "failed": "fail"}.get(test["status"], "skip")


def jest(run: Run, repo: Path) -> Outcomes:
    for _, test, outcome in report(run("node_modules/.bin/jest", "--json", "--no-cache")):
        yield test["fullName"], outcome


def vitest(run: Run, repo: Path) -> Outcomes:
    for file, test, outcome in report(run("node_modules/.bin/vitest", "run", "--reporter=json", "--no-cache")):
        yield " > ".join([str(file.relative_to(repo)), *test["ancestorTitles"], test["title"]]), outcome


RUNNERS = {runner.__name__: runner for runner in (pytest, unittest, cargo, go, node, jest, vitest)}
