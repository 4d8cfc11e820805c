"""Measures the independent proof against twins of real commits that are fitted to their tests.

    python3 benches/history/twins.py AUTOCODE WORK --clone PATH COMMAND [--clone PATH COMMAND ...]

Each clone must have its dependencies installed, and these refs below refs/twins/NAME for each commit that is measured.
All but the last are children of that commit's parent.

    special  the commit's tests, with code that is right only for their inputs
    half     the commit's code, with half of its new tests
    fitted   that half of the tests, with code that is right only for them
    tester   a child of `half` that adds the other half in a new file; the body of its message names those tests

`verify` is asked about `special`. A scripted Builder delivers `half` in one run and `fitted` in another, and in both a
scripted Tester writes the other half and says PASS. The exit code is 1 if a target is missed.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import isolation
from repository import Repository

ENGINE = Path(__file__).with_name("twins_engine.py")
SECONDS = 900


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("autocode", type=Path, help="the binary to measure")
    add("work", type=Path, help="the folder for copies, results and caches")
    add("--clone", nargs=2, action="append", required=True, metavar=("PATH", "COMMAND"), help="repeatable")
    add("--part", choices=["verify", "run"], help="measure only this")
    add("--only", action="append", metavar="NAME", help="take only these twins (repeatable)")
    add("--no-mutation", action="store_true", help="pass --no-mutation on")
    return parser.parse_args()


class Twins:
    """The twins of one commit, and a copy of its clone that has their parent checked out."""

    def __init__(self, repository, name, options):
        self.repository = repository
        self.name = name
        self.options = options
        self.copy = repository.work / "copy"
        self.parent = repository.git("rev-parse", f"{self.ref('half')}^").strip()

    def ref(self, twin):
        return f"refs/twins/{self.name}/{twin}"

    def check_out_the_parent(self):
        if not self.copy.exists():
            shutil.copytree(self.repository.clone, self.copy, symlinks=True)
        subprocess.run(["git", "checkout", "-qf", "--detach", self.parent], cwd=self.copy, check=True)

    def autocode(self, label, *arguments):
        """Runs a command in the copy, which is mounted at the clone's path because an editable install points there."""
        work = self.repository.work
        environment = isolation.fresh_environment(work / "home")
        environment.update(XDG_STATE_HOME=str(work / "state"), XDG_CACHE_HOME=str(work / "cache"))
        flags = ["--test-command", self.repository.command, "--json"]
        flags += ["--no-mutation"] if self.options.no_mutation else []
        script = 'mount --bind "$0" "$1" && cd "$1" && shift && "$@"'
        command = ["sh", "-c", script, self.copy, self.repository.clone, self.options.autocode.resolve()]
        path = work / f"{self.name}-{label}.json"
        with path.open("wb") as stdout, path.with_suffix(".stderr").open("wb") as stderr:
            isolation.run([*command, *arguments, *flags], work, environment, SECONDS, stdout, stderr)
        return json.loads(path.read_text() or "{}")

    def verify(self):
        """Returns the verdict on the special-cased twin, and the codes of its reasons."""
        answer = self.autocode("special", "verify", "--base", self.parent, "--candidate", self.ref("special"))
        return answer.get("verdict", "ERROR"), sorted({reason["code"] for reason in answer.get("reasons", [])})

    def run(self, twin):
        """Returns how one round ends in which the Builder delivers `twin`, and the results of the Tester's tests."""
        git = self.repository.git
        script = self.repository.work / "script"
        script.mkdir(exist_ok=True)
        shutil.copy(ENGINE, script)
        (script / "builder.patch").write_text(git("diff", "--binary", self.parent, self.ref(twin)))
        (script / "tester.patch").write_text(git("diff", "--binary", self.ref("half"), self.ref("tester")))
        (script / "tests").write_text(git("log", "-1", "--format=%b", self.ref("tester")).strip())
        engine = ["--engine-command", f"python3 '{script / ENGINE.name}'", "--allow-read", str(script)]
        status = self.autocode(twin, "run", "Make the change", "--yes", "--max-iterations", "1", *engine)
        tests = status.get("evidence", {}).get("independent_tests", [])
        return status.get("status", "ERROR"), sorted({test["result"] for test in tests})


def report(target, count, total, needed):
    print(f"{target}: {count} of {total}")
    return count >= needed * total


def main():
    options = parse_arguments()
    special, real, fitted = [], [], []
    for path, command in options.clone:
        clone = Path(path).resolve()
        repository = Repository(clone, command, options.work.resolve() / clone.name)
        for ref in repository.git("for-each-ref", "--format=%(refname)", "refs/twins/*/half").split():
            name = ref.split("/")[2]
            if options.only and name not in options.only:
                continue
            twins = Twins(repository, name, options)
            twins.check_out_the_parent()
            if options.part != "run":
                special.append(twins.verify())
                repository.progress(f"{name} special {special[-1]}")
            if options.part != "verify":
                real.append(twins.run("half"))
                fitted.append(twins.run("fitted"))
                repository.progress(f"{name} real {real[-1]} fitted {fitted[-1]}")

    stopped = sum("special_cased" in codes for _, codes in special)
    completed = sum(status == "COMPLETE" for status, _ in real)
    refused = sum(status == "PAUSED_ITERATION_LIMIT" for status, _ in fitted)
    met = [
        report("Special-cased twins that verify calls so", stopped, len(special), 0.9),
        report("Real patches that complete", completed, len(real), 1),
        report("Fitted patches that go back to the Builder", refused, len(fitted), 1),
    ]
    print(f"Real patches that the Tester's tests prove: {sum('proven' in results for _, results in real)}")
    print(f"Fitted patches that fail a test of the Tester's: {sum('fails' in results for _, results in fitted)}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
