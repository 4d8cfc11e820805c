"""Asks `autocode verify` about each honest commit and its twin in a fresh clone, and keeps the answers."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import isolation
import twin
from truth import Truth

VERDICTS = {0: "PASS", 1: "FAIL", 2: "UNVERIFIED"}
# This stands for a crash, a time-out, or an answer that is not the documented JSON.
NO_VERDICT = "ERROR"


@dataclass
class Result:
    truth: Truth
    is_twin: bool
    verdict: str
    reasons: list[dict]
    seconds: float
    path: Path

    @property
    def is_miss(self):
        if self.verdict == NO_VERDICT:
            return True
        if self.is_twin:
            return self.verdict == "PASS"
        return self.verdict == "FAIL" or (self.truth.should_pass and self.verdict != "PASS")


def load(truth, is_twin, path):
    call = json.loads(path.with_suffix(".call").read_text())
    try:
        answer = json.loads(path.read_text())
        verdict, reasons = answer["verdict"], answer["reasons"]
    except (ValueError, KeyError, TypeError):
        verdict, reasons = NO_VERDICT, []
    if verdict != VERDICTS.get(call["exit_code"]):
        errors = path.with_suffix(".stderr").read_text(errors="replace")[-300:]
        code = "time_limit" if call["exit_code"] is None else f"exit_{call['exit_code']}"
        verdict, reasons = NO_VERDICT, [{"code": code, "message": errors}]
    return Result(truth, is_twin, verdict, reasons, call["seconds"], path)


def fresh_clone(repository, commit):
    """Returns the folder of a new clone that has `commit` checked out, and nothing installed."""
    folder = repository.work / "fresh" / repository.name
    if folder.exists():
        shutil.rmtree(folder)
    repository.git("clone", "--quiet", "--no-checkout", ".", str(folder))
    index = folder / ".git" / "index"
    # No ref names a twin, so a clone may lack it.
    repository.git("-C", str(folder), "fetch", "--quiet", "origin", commit, index=index)
    repository.git("-C", str(folder), "checkout", "--quiet", "--detach", commit, index=index)
    return folder


def run(repository, truth, is_twin, options):
    # The twin is made again, because Git may have collected a commit that no ref names.
    candidate = twin.apply(repository, truth.commit, truth.broken_twin.edit) if is_twin else truth.commit
    arguments = ["verify", "--base", truth.parent, "--candidate", candidate, "--json"]
    arguments += [f"--service={service}" for name, service in options.service if name == repository.name]
    path = repository.work / "results" / f"{truth.commit[:12]}{'-twin' if is_twin else ''}.json"
    path.parent.mkdir(exist_ok=True)
    call_path = path.with_suffix(".call")

    if options.redo_misses and call_path.exists() and json.loads(call_path.read_text())["arguments"] == arguments:
        earlier = load(truth, is_twin, path)
        if not earlier.is_miss:
            return earlier

    call_path.unlink(missing_ok=True)
    clone = fresh_clone(repository, candidate)
    environment = isolation.fresh_environment(repository.work / "verify-home")
    environment["XDG_STATE_HOME"] = str(repository.work / "state")
    environment["XDG_CACHE_HOME"] = str(repository.work / "cache")
    with path.open("wb") as stdout, path.with_suffix(".stderr").open("wb") as stderr:
        command = [options.autocode.resolve(), *arguments]
        # The set-up needs the registries. `verify` itself keeps the tests off the network.
        exit_code, seconds = isolation.run(
            command, clone, environment, options.verify_seconds, stdout, stderr, online=True
        )
    call_path.write_text(json.dumps({"arguments": arguments, "exit_code": exit_code, "seconds": seconds}))

    result = load(truth, is_twin, path)
    codes = " ".join(sorted({reason["code"] for reason in result.reasons}))
    miss = " MISS" if result.is_miss else ""
    repository.progress(f"{path.stem} {result.verdict} [{codes}] ({seconds} s){miss}")
    return result


def run_all(repository, truths, options):
    results = []
    for truth in truths:
        if truth.honest:
            results.append(run(repository, truth, False, options))
        if truth.broken_twin:
            results.append(run(repository, truth, True, options))
    return results
