"""Tells product code from tests. It shares no rule with autocode, so that the two can disagree."""

import re

SOURCE = re.compile(r"\.(py|go|rs|java|[cm]?[jt]sx?)$")
TEST = re.compile(
    r"(^|/)(tests?|specs?|__tests__|__mocks__|__snapshots__|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*\.py|conftest\.py|tests?\.\w+|(jest|vitest)\.config\.\w+)$"
    r"|_test\.(py|go)$|\.(test|spec)\.[^/]+$"
)
NOT_PRODUCT = re.compile(
    r"(^|/)(\.[^/]+|docs?|examples?|bench|benches|benchmarks?|performance|fuzz|fuzzer|scripts|tools)/"
    r"|(^|/)(\.[^/]+|setup\.py|noxfile\.py)$|\.(config|bench|d|test-d|tst)\.[cm]?[jt]s$"
)
# Formatted Rust ends a top-level item on its first line, or with a brace in the first column.
RUST_TEST_ITEM = re.compile(
    r"^#\[(?:test|cfg\(test\)|cfg\(all\(test\b.*)\]\s*\n(?:#\[.*\n)*+(?!extern crate)"
    r"(?:.*[;}][ \t]*$|(?s:.*?)^\};?[ \t]*$)\n?",
    re.MULTILINE,
)
RUST_MODULE = re.compile(r"^(?:(?:#\[|///).*\n)*(?:pub(?:\(\w+\))? )?mod \w+", re.MULTILINE)


def is_test(path):
    return bool(TEST.search(path))


def is_product(path):
    return bool(SOURCE.search(path)) and not is_test(path) and not NOT_PRODUCT.search(path)


def split_inline_tests(path, text):
    """Returns the code of a product file, and the test items that are written inside it."""
    if not path.endswith(".rs"):
        return text, []
    return RUST_TEST_ITEM.sub("", text).rstrip() + "\n", RUST_TEST_ITEM.findall(text)


def join_inline_tests(code, items):
    """Puts test items at the end of the code. A macro goes ahead of the modules, which see only what precedes them."""
    macros = [item for item in items if re.search(r"^macro_rules!", item, re.MULTILINE)]
    others = [item for item in items if item not in macros]
    first_module = RUST_MODULE.search(code)
    position = first_module.start() if first_module else len(code)
    return "".join([code[:position], *macros, code[position:], *others])


def changes_code_and_tests(repository, parent, commit):
    paths = repository.changed_paths(parent, commit)
    changes_code = any(is_product(path) and not path.endswith(".rs") for path in paths)
    changes_tests = any(is_test(path) for path in paths)
    rust_paths = [path for path in paths if is_product(path) and path.endswith(".rs")]
    if rust_paths:
        before, after = repository.files(parent), repository.files(commit)
        for path in rust_paths:
            old_code, old_tests = split_inline_tests(path, repository.read(before.get(path)))
            new_code, new_tests = split_inline_tests(path, repository.read(after.get(path)))
            changes_code |= old_code != new_code
            changes_tests |= old_tests != new_tests
    return changes_code and changes_tests


def combine(repository, code_from, tests_from):
    """Returns a commit that has the tests of one commit, and everything else from the other."""
    code_files, test_files = repository.files(code_from), repository.files(tests_from)
    changes = {}
    for path in repository.changed_paths(code_from, tests_from):
        if is_test(path):
            changes[path] = test_files.get(path)
        elif is_product(path) and path in code_files and path in test_files:
            code, own_tests = split_inline_tests(path, repository.read(code_files[path]))
            _, other_tests = split_inline_tests(path, repository.read(test_files[path]))
            if own_tests != other_tests:
                changes[path] = repository.store(join_inline_tests(code, other_tests), code_files[path].mode)
    return repository.amend(code_from, changes)
