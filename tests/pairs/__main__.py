"""Builds a pair of releases from pairs.toml in target/tools/pairs/NAME, to test `autocode verify` on.

repo/          a Git repository with the older release at HEAD~1, the newer at HEAD, and its dependencies
env.json       the environment variables that its tests need
expected.json  the tests that the newer release proves, by the project's own runner
"""

import argparse
import fcntl
import hashlib
import json
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

from oracle import proven
from shell import git
from sources import SOURCES, Source

HERE = Path(__file__).resolve().parent
PAIRS = tomllib.loads((HERE / "pairs.toml").read_text())


def commit(source: Source, repo: Path, version: str, tag: str, undo: list[dict]) -> None:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as folder:
        tree = Path(folder)
        source.fetch(version, Path(scratch), tree)
        for edit in undo:
            file = tree / edit["file"]
            text, count = re.subn(edit["replace"], edit.get("with", ""), file.read_text(), flags=re.S)
            if count != 1:
                raise SystemExit(f"{edit['replace']} matches {count} times in {edit['file']}")
            file.write_text(text)
        with (tree / ".gitignore").open("a") as ignore:
            ignore.write("\n".join(["", *source.ignored, ""]))
        git(repo, f"--work-tree={tree}", "add", "--all")
    git(repo, "commit", "--message", f"Release {tag}")
    # Some build backends read the version from a tag.
    git(repo, "tag", tag)


def build(pair: dict, home: Path) -> None:
    repo = home / "repo"
    repo.mkdir(parents=True)
    source = SOURCES[pair["source"]](pair, home)
    git(repo, "init", "--initial-branch=main")
    commit(source, repo, pair.get("old", pair["new"]), pair.get("old", "base"), pair.get("undo", []))
    commit(source, repo, pair["new"], pair["new"], [])
    git(repo, "reset", "--hard")
    source.install(repo)
    if changes := git(repo, "status", "--porcelain"):
        raise SystemExit(f"the install changed the repository:\n{changes}")

    names = proven(pair, repo, source.env())
    for name in pair.get("unedited", []):
        names.remove(name)
    if not names:
        raise SystemExit("the pair proves no test")
    for file, content in {"env.json": source.env(), "expected.json": {"proven": names}}.items():
        (home / file).write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser("tests/pairs", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=PAIRS, metavar="NAME", help="\n".join(PAIRS))
    name = parser.parse_args().name
    home = HERE.parents[1] / "target/tools/pairs" / name
    home.parent.mkdir(parents=True, exist_ok=True)

    # The location counts too, because a virtualenv cannot be moved.
    recipe = [str(home), PAIRS[name], [file.read_text() for file in sorted(HERE.glob("*.py"))]]
    wanted = hashlib.sha256(json.dumps(recipe).encode()).hexdigest()
    stamp = home / ".built"
    with (home.parent / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(home, ignore_errors=True)
            build(PAIRS[name], home)
            stamp.write_text(wanted)


main()
