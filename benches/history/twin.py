"""Finds a commit's broken twin: the commit plus one small edit of product code that makes an old test fail."""

import hashlib
import itertools
import re
from dataclasses import dataclass

import layout

COMPARISONS = {" == ": " != ", " != ": " == ", " < ": " >= ", " > ": " <= ", " <= ": " > ", " >= ": " < "}
PYTHON_SWAPS = {**COMPARISONS, " is None": " is not None", "return True": "return False", " and ": " or "}
OTHER_SWAPS = {**COMPARISONS, " === ": " !== ", " !== ": " === ", "return true": "return false", " && ": " || "}
# Only conditions and results are edited. A loop's condition is left alone, since its edit tends to hang.
EDITABLE_LINE = re.compile(r"\s*(\} else )?(if|elif|return)\b")
STRING_OR_COMMENT = re.compile(r"""["'`#]|//""")
FEW_TESTS = 5
ENOUGH_CHOICES = 3
MAX_ATTEMPTS = 40


@dataclass(frozen=True)
class Edit:
    path: str
    old_line: str
    new_line: str


@dataclass
class Twin:
    edit: Edit
    broken_old_tests: list[str]
    log: str


def apply(repository, commit, edit):
    """Returns the commit with the edit, or None unless the line occurs exactly once in the file."""
    file = repository.files(commit).get(edit.path)
    lines = repository.read(file).split("\n")
    if lines.count(edit.old_line) != 1:
        return None
    lines[lines.index(edit.old_line)] = edit.new_line
    return repository.amend(commit, {edit.path: repository.store("\n".join(lines), file.mode)})


def possible_edits(repository, commit):
    """Yields every edit of the product code, in a shuffled order that is the same in every call."""
    edits = set()
    for path, file in repository.files(commit).items():
        if not layout.is_product(path):
            continue
        swaps = PYTHON_SWAPS if path.endswith(".py") else OTHER_SWAPS
        code, _ = layout.split_inline_tests(path, repository.read(file))
        for line in filter(EDITABLE_LINE.match, code.split("\n")):
            plain_start = STRING_OR_COMMENT.split(line)[0]
            for old, new in swaps.items():
                if old in plain_start:
                    edits.add(Edit(path, line, line.replace(old, new, 1)))
    yield from sorted(edits, key=lambda edit: hashlib.sha256(repr(edit).encode()).digest())


def find(suite, parent, commit, earlier_edits, seconds):
    """Returns a twin that breaks few tests, or None. The edits that worked before are tried first."""
    repository = suite.repository
    failed_before = set(suite.run(parent, seconds).failed_tests)
    twins = []
    attempts = 0
    for edit in itertools.chain(earlier_edits, possible_edits(repository, commit)):
        broken_parent, broken_commit = apply(repository, parent, edit), apply(repository, commit, edit)
        if not broken_parent or not broken_commit:
            continue
        attempts += 1
        if attempts > MAX_ATTEMPTS:
            break
        run = suite.run(broken_commit, seconds)
        if run.timed_out or run.load_error or not run.failed_tests:
            continue
        # A test is old, and passed on the parent, if the same edit makes it begin to fail there too.
        old_tests = set(suite.run(broken_parent, seconds).failed_tests) - failed_before
        broken_old_tests = sorted(old_tests.intersection(run.failed_tests))
        if not broken_old_tests:
            continue
        twins.append(Twin(edit, broken_old_tests, run.log))
        if edit in earlier_edits or len(broken_old_tests) <= FEW_TESTS or len(twins) == ENOUGH_CHOICES:
            break
    return min(twins, key=lambda twin: len(twin.broken_old_tests), default=None)
