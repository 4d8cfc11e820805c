"""Measures what `autocode verify` costs on a real commit, against one bare run of the project's suite.

    python3 benches/history/cost.py AUTOCODE WORK --clone PATH COMMAND [--clone PATH COMMAND ...]

Each clone must have its dependencies installed, and the commit to be proven checked out. COMMAND is its suite, and
`verify` is given it too, with no set-up. Both are warm, as they are for someone who works on the project: one run of
each comes first, and is not counted. Ahead of each bare run the commit's files get a new time, so that a compiler
builds them again.

Nothing has a network. CPU time is that of the whole machine, which must be idle otherwise.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import isolation

TIME_LIMIT = 3600
# The columns of /proc/stat that count work: user, nice, system, and the two for interrupts.
BUSY_COLUMNS = (1, 2, 3, 6, 7)


@dataclass
class Cost:
    wall: float
    cpu: float


def busy_seconds():
    columns = Path("/proc/stat").read_text().split("\n")[0].split()
    return sum(int(columns[number]) for number in BUSY_COLUMNS) / os.sysconf("SC_CLK_TCK")


class Subject:
    def __init__(self, clone, command, options):
        self.clone, self.command, self.autocode = Path(clone).resolve(), command, options.autocode.resolve()
        self.work = options.work.resolve() / self.clone.name
        self.environment = isolation.fresh_environment(self.work / "home")

    def run(self, arguments, name, environment):
        with (self.work / f"{name}.out").open("wb") as stdout, (self.work / f"{name}.err").open("wb") as stderr:
            before = busy_seconds()
            exit_code, seconds = isolation.run(arguments, self.clone, environment, TIME_LIMIT, stdout, stderr)
        if exit_code != 0:
            sys.exit(f"{self.clone.name}: {name} ended with {exit_code}. Its output is in {self.work}.")
        return Cost(seconds, busy_seconds() - before)

    def bare(self):
        query = ["git", "diff", "-z", "--name-only", "--diff-filter=d", "HEAD^", "HEAD"]
        for name in subprocess.check_output(query, cwd=self.clone, text=True).split("\0")[:-1]:
            (self.clone / name).touch()
        path = f"{self.clone}/.venv/bin:{self.environment['PATH']}"
        return self.run(["sh", "-c", self.command], "bare", {**self.environment, "PATH": path})

    def verify(self, name, *flags):
        sides = ["--base", "HEAD^", "--candidate", "HEAD"]
        arguments = [self.autocode, "verify", "--json", *sides, "--test-command", self.command, *flags]
        arguments += ["--setup-command", ""]
        return self.run(arguments, name, self.environment)

    def mutants(self):
        check = json.loads((self.work / "whole.out").read_text())["mutation_check"]
        return check["caught"] + check["timeout"] + check["unviable"] + len(check["survived"])


def measure(subject, rounds):
    """Returns one row of the table. Each time is the median of `rounds`, in which the four commands take turns."""
    subject.bare()
    subject.verify("first", "--no-mutation")
    samples = []
    for _ in range(rounds):
        bare = subject.bare()
        plain = subject.verify("plain", "--fresh", "--no-mutation")
        samples.append((bare, plain, subject.verify("whole", "--fresh"), subject.verify("again")))
    bare, plain, whole, again = (
        Cost(statistics.median(cost.wall for cost in costs), statistics.median(cost.cpu for cost in costs))
        for costs in zip(*samples, strict=True)
    )
    cells = [
        subject.clone.name,
        f"{bare.wall:.1f} s, {bare.cpu:.1f} s of CPU",
        f"{plain.wall / bare.wall:.2f}, and {plain.cpu / bare.cpu:.2f} in CPU",
        f"{whole.wall / bare.wall:.2f}, for {subject.mutants()} mutants",
        f"{again.wall / bare.wall:.3f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("autocode", type=Path, help="the binary to measure")
    add("work", type=Path, help="the folder for outputs and caches")
    add("--clone", nargs=2, action="append", required=True, metavar=("PATH", "COMMAND"), help="repeatable")
    add("--rounds", type=int, default=3, metavar="N", help="how often each command is timed (3)")
    options = parser.parse_args()
    print("| Project | The bare suite | `--no-mutation` | With mutation | Again |\n| --- | --- | --- | --- | --- |")
    for clone, command in options.clone:
        print(measure(Subject(clone, command, options), options.rounds), flush=True)


if __name__ == "__main__":
    main()
