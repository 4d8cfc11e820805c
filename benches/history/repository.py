"""Reads a clone's history, and makes commit objects in it without touching its files, index or refs."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# A fixed author and date give the same change the same commit id in every call of the benchmark.
IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "bench"), ("EMAIL", "bench@example.invalid"), ("DATE", "2000-01-01T00:00:00Z"))
}


@dataclass(frozen=True)
class File:
    mode: str
    blob: str


@dataclass(frozen=True)
class Repository:
    clone: Path
    command: str
    work: Path

    @property
    def name(self):
        return self.clone.name

    def progress(self, message):
        sys.stderr.write(f"{self.name}: {message}\n")

    def git(self, *arguments, stdin="", index="new-commit.index"):
        self.work.mkdir(parents=True, exist_ok=True)
        finished = subprocess.run(
            ["git", *arguments],
            cwd=self.clone,
            env={**os.environ, **IDENTITY, "GIT_INDEX_FILE": str(self.work / index)},
            input=stdin.encode(errors="surrogateescape"),
            capture_output=True,
            check=False,
        )
        if finished.returncode != 0:
            raise RuntimeError(f"git {' '.join(arguments)} failed in {self.clone}: {finished.stderr.decode()}")
        return finished.stdout.decode(errors="surrogateescape")

    def history(self):
        """Yields each commit of the first-parent history with its parent, newest first."""
        for line in self.git("rev-list", "--first-parent", "--parents", "HEAD").splitlines():
            commit, *parents = line.split()
            if parents:
                yield commit, parents[0]

    def files(self, commit):
        files = {}
        for entry in self.git("ls-tree", "-rz", commit).split("\0")[:-1]:
            details, path = entry.split("\t", 1)
            mode, _, blob = details.split()
            files[path] = File(mode, blob)
        return files

    def changed_paths(self, parent, commit):
        return self.git("diff-tree", "-r", "-z", "--name-only", parent, commit).split("\0")[:-1]

    def read(self, file):
        """Returns a file's text, which is empty if the file does not exist."""
        return self.git("cat-file", "blob", file.blob) if file else ""

    def store(self, text, mode):
        return File(mode, self.git("hash-object", "-w", "--stdin", stdin=text).strip())

    def amend(self, commit, changes):
        """Returns a child of `commit` with these files replaced. A path that maps to None is deleted."""
        entries = ""
        for path, file in changes.items():
            entries += f"{file.mode} {file.blob}\t{path}\0" if file else f"0 {'0' * len(commit)}\t{path}\0"
        self.git("read-tree", commit)
        self.git("update-index", "-z", "--index-info", stdin=entries)
        tree = self.git("write-tree").strip()
        return self.git("commit-tree", "--no-gpg-sign", "-p", commit, "-m", "Adjust the code", tree).strip()
