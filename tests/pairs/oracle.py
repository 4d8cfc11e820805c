"""Finds the tests that fail on the older release's product code and pass on the newer release."""

import re
import sys
import time
from functools import partial
from pathlib import Path

from runners import RUNNERS
from shell import git, run

# These rely on the layout that rustfmt and gofmt give.
INLINE_MODULE = re.compile(r"^#\[cfg\(test\)\]\n(?:#\[.*\n)*mod \w+ \{\n(?s:.*?)^\}$", re.M)
TEST_FUNCTION = {
    ".rs": re.compile(r"^( *)#\[test\]\n.*?^\1\}\n", re.M | re.S),
    ".go": re.compile(r"^func Test.*?^\}\n", re.M | re.S),
}


def proven(pair: dict, repo: Path, env: dict[str, str]) -> list[str]:
    def suite() -> dict[str, str]:
        # Python would take a file that changed within the same second for the one that it compiled.
        bare = partial(run, repo, env=env | {"PYTHONDONTWRITEBYTECODE": "1"}, check=False)
        # Where tests share a name, a failure comes last and so wins.
        return dict(sorted(RUNNERS[pair["runner"]](bare, repo), key=lambda result: result[1] == "fail"))

    installed = git(repo, "ls-files", "--others", "--directory").splitlines()
    started = time.monotonic()
    new = suite()
    print(f"{len(new)} tests in {time.monotonic() - started:.1f} s", file=sys.stderr)
    if failing := [name for name in new if new[name] == "fail"]:
        raise SystemExit(f"these tests fail on the newer release: {failing}")

    restore_product(repo, pair["product"])
    if pair.get("compiles", True):
        old = suite()
        if missing := new.keys() - old.keys():
            raise SystemExit(f"these tests did not run on the older release: {sorted(missing)}")
    else:
        old = one_by_one(repo, suite)

    git(repo, "reset", "--hard")
    git(repo, "clean", "-fdx", *(f"--exclude=/{path}" for path in installed))
    return sorted(name for name in new if new[name] == "pass" and old.get(name, "fail") == "fail")


def restore_product(repo: Path, product: list[str]) -> None:
    """Brings back the older product code, and moves the newer inline test modules into it."""
    modules = {file: INLINE_MODULE.findall(file.read_text()) for file in repo.glob("src/**/*.rs")}
    git(repo, "restore", "--source=HEAD~1", "--", *product)
    for file, tests in modules.items():
        if file.exists():
            file.write_text("\n".join([INLINE_MODULE.sub("", file.read_text()), *tests, ""]))


def one_by_one(repo: Path, suite) -> dict[str, str]:
    """Runs each new or changed test with the others cut out. One that does not compile gets no outcome."""
    texts, changed = {}, []
    for name in git(repo, "diff", "--name-only", "HEAD~1", "HEAD", "--diff-filter=AM").splitlines():
        file = repo / name
        if file.suffix in TEST_FUNCTION and file.exists():
            texts[file] = file.read_text()
            before = run(repo, "git", "show", f"HEAD~1:{name}", check=False)
            changed += [test[0] for test in TEST_FUNCTION[file.suffix].finditer(texts[file]) if test[0] not in before]

    outcomes = {}
    for kept in [None, *changed]:
        for file, text in texts.items():
            for test in changed:
                text = text if test == kept else text.replace(test, "")
            file.write_text(text)
        outcomes |= suite()
        if not outcomes:
            raise SystemExit("the tests do not compile on the older release, even without the changed ones")
    return outcomes
