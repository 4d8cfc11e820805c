"""Runs a project's own test command without autocode, and reads the failing tests from its output."""

import re
import shutil
import subprocess
from dataclasses import dataclass

import isolation

COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
FAILED_TEST = {
    "pytest": r"^FAILED (\S+::.+?)(?: - .*)?$",
    "unittest": r"^(?:FAIL|ERROR): (\w+ \((?!unittest\.loader)[\w.]+\))",
    "go test": r"^\s*--- FAIL: (\S+)",
    "cargo test": r"^test (\S+) (?:- should panic )?\.\.\. FAILED$",
    "node:test as TAP": r"^\s*not ok \d+ - (?!.*\.[cm]?[jt]s$)(?!.*# TODO)(.+)$",
    "node:test as a list": r"^\s*✖ (?!.*\.[cm]?[jt]s \()(.+) \([\d.]+ms\)$",
    "Vitest": r"^\s*FAIL +(.+ > .+)$",
    "mocha": r"^  \d+\) (.+(?:\n {4,}.+)*?):$",
    "AVA": r"^  (?:✘ \[fail\]:|✖) (.+)$",
    "QUnit": r"^ FAIL - (.+)$",
    "Surefire": r"^\[ERROR\] (\S+)(?: --| {2})? ?Time elapsed.*<<< (?:FAILURE|ERROR)!$",
    "Jest": r"^  ● (?!Test suite failed to run|Console$)(.+)$",
}
LOAD_ERROR = re.compile(
    r"errors? during collection|ImportError|SyntaxError|\[(build|setup) failed\]|could not compile"
    r"|Failed Suites|Test suite failed to run|Cannot find (module|package)|COMPILATION ERROR"
)
MAX_OUTPUT_BYTES = 16 << 20
# An edit can make a loop that allocates without end.
MAX_MEMORY_KIB = 6 << 20


@dataclass
class Run:
    passed: bool
    timed_out: bool
    seconds: float
    failed_tests: list[str]
    load_error: bool
    log: str


class Suite:
    """A copy of a clone in which any commit can be tested."""

    def __init__(self, repository):
        self.repository = repository
        self.copy = repository.work / "copy"
        self.runs = {}
        self.remove()
        shutil.copytree(repository.clone, self.copy, symlinks=True)
        self.git("read-tree", "HEAD")
        ignored = self.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        # Stale bytecode could hide an edit that keeps a file's size. Cargo's `target` is kept for its speed.
        self.kept = ["target", *(path for path in ignored.split("\0")[:-1] if "__pycache__" not in path)]
        (repository.work / "logs").mkdir(exist_ok=True)

    def remove(self):
        if self.copy.exists():
            shutil.rmtree(self.copy)

    def git(self, *arguments):
        git_folder = self.repository.git("rev-parse", "--absolute-git-dir").strip()
        location = ["-C", str(self.copy), f"--git-dir={git_folder}", f"--work-tree={self.copy}"]
        return self.repository.git(*location, *arguments, index="copy.index")

    def run(self, commit, seconds):
        """Tests a commit. A tree is tested only once, since one commit's parent is often the next commit."""
        tree = self.repository.git("rev-parse", f"{commit}^{{tree}}").strip()
        if tree not in self.runs:
            self.runs[tree] = self.run_again(tree, seconds)
        return self.runs[tree]

    def run_again(self, revision, seconds):
        clone, work = self.repository.clone, self.repository.work
        self.git("read-tree", "--reset", "-u", revision)
        self.git("clean", "-fdxq", *(f"--exclude=/{path}" for path in self.kept))

        environment = isolation.fresh_environment(work / "bare-home")
        # Go keeps its builds between runs, and must not answer from its cache of test results.
        environment.update(GOCACHE=str(work / "go-cache"), GOFLAGS="-count=1", CARGO_NET_OFFLINE="true")
        environment["TMPDIR"] = str(work / "bare-home" / "tmp")
        (work / "bare-home" / "tmp").mkdir()
        if (clone / ".venv").is_dir():
            environment["PATH"] = f"{clone}/.venv/bin:{environment['PATH']}"

        # The copy is mounted at the clone's path, because an editable install points there.
        script = f'mount --bind "$0" "$1" && cd "$1" && ulimit -d {MAX_MEMORY_KIB} && sh -c "$2"'
        arguments = ["sh", "-c", script, self.copy, clone, self.repository.command]
        log = work / "logs" / f"{revision[:12]}.log"
        with log.open("w+b") as file:
            exit_code, elapsed = isolation.run(arguments, work, environment, seconds, file, subprocess.STDOUT)
            file.seek(0)
            output = COLOUR.sub("", file.read(MAX_OUTPUT_BYTES).decode(errors="replace"))

        failed_tests = set()
        if exit_code != 0:
            for pattern in FAILED_TEST.values():
                failed_tests.update(re.findall(pattern, output, re.MULTILINE))
        load_error = exit_code != 0 and bool(LOAD_ERROR.search(output))
        return Run(exit_code == 0, exit_code is None, elapsed, sorted(failed_tests), load_error, str(log))
