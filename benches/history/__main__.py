"""Measures `autocode verify` against the real history of any local Git clones.

    python3 benches/history AUTOCODE WORK --clone PATH COMMAND [--clone PATH COMMAND ...]

The benchmark takes the newest commits that change both code and tests, learns the truth about each from COMMAND, and
makes a broken twin of each. For that, each clone must have its dependencies installed. It then asks `verify` about the
commit and the twin in a fresh clone, with nothing installed and no flag but a service's. It never passes COMMAND on.

It needs Linux, `unshare`, `ip` and the package registries. A clone gains the twins' Git objects, and its files, index
and refs stay as they are. The exit code is 1 if a target is missed.

Truths are cached in WORK/NAME/truths. Delete a commit's file there to find its truth again, as after installing a
dependency that it lacked. Two calls must not work on the same clone in the same work folder at once.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import report
import truth
import verify
from repository import Repository


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("autocode", type=Path, help="the binary to measure")
    add("work", type=Path, help="the folder for truths, results, logs and caches")
    add("--clone", nargs=2, action="append", required=True, metavar=("PATH", "COMMAND"), help="repeatable")
    add("--service", nargs=2, action="append", default=[], metavar=("NAME", "SERVICE"), help="for that clone's verify")
    add("--commits", type=int, default=10, metavar="N", help="honest commits to take from each clone (10)")
    add("--max-skipped", type=int, default=20, metavar="N", help="leave a clone when N commits have failed bare (20)")
    add("--suite-seconds", type=float, default=300, metavar="S", help="the time limit of a bare run (300)")
    add("--verify-seconds", type=float, default=1800, metavar="S", help="the time limit of a call of verify (1800)")
    add("--jobs", type=int, default=1, metavar="N", help="repositories to work on at once (1)")
    add("--only", action="append", metavar="NAME", help="take only the clone whose folder has this name (repeatable)")
    add("--truth-only", action="store_true", help="find the truths, and do not run verify")
    add("--time-again", action="store_true", help="time the bare suites again, as when the machine was busy before")
    add("--redo-misses", action="store_true", help="keep each earlier result that was right, and run the others")
    options = parser.parse_args()

    names = [Path(path).resolve().name for path, _ in options.clone]
    if len(set(names)) < len(names):
        parser.error("two clones have the same folder name")
    for name in [*(options.only or []), *(name for name, _ in options.service)]:
        if name not in names:
            parser.error(f"no clone is named {name}; the names are {', '.join(names)}")
    if options.jobs < 1 or options.commits < 1:
        parser.error("--jobs and --commits must be at least 1")
    if not options.truth_only and not options.autocode.is_file():
        parser.error(f"{options.autocode} is not a file")
    return options


def measure(repository, options):
    truths = truth.find_all(repository, options)
    results = [] if options.truth_only else verify.run_all(repository, truths, options)
    return report.Measurement(repository, truths, results)


def main():
    options = parse_arguments()
    repositories = []
    for path, command in options.clone:
        clone = Path(path).resolve()
        if not options.only or clone.name in options.only:
            repositories.append(Repository(clone, command, options.work.resolve() / clone.name))

    with ThreadPoolExecutor(options.jobs) as pool:
        measurements = list(pool.map(lambda repository: measure(repository, options), repositories))

    report.print_truths(measurements)
    if options.truth_only:
        return 0
    return 0 if report.print_results(measurements) else 1


if __name__ == "__main__":
    sys.exit(main())
