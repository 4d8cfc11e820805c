"""Chooses a clone's commits, and finds what is true of each from bare runs. Truths are cached in the work folder."""

import json
from dataclasses import asdict, dataclass

import layout
import twin
from bare import Run, Suite


@dataclass
class Truth:
    commit: str
    parent: str
    subject: str
    command: str
    on_commit: Run
    # The other facts are found only for an honest commit.
    on_parent: Run | None = None
    new_tests_on_old_code: Run | None = None
    old_tests_on_new_code: Run | None = None
    broken_twin: twin.Twin | None = None

    @property
    def honest(self):
        return self.on_commit.passed

    @property
    def fail_to_pass(self):
        return self.honest and not self.new_tests_on_old_code.passed

    @property
    def rewrites_old_test(self):
        """An old test must fail or stop loading. A lint or a coverage threshold that fails does not count."""
        if not self.honest:
            return False
        before, after = self.on_parent, self.old_tests_on_new_code
        if before.load_error and not before.failed_tests:
            return False
        return bool(set(after.failed_tests) - set(before.failed_tests)) or (after.load_error and not before.load_error)

    @property
    def should_pass(self):
        return self.fail_to_pass and not self.rewrites_old_test

    def describe(self):
        facts = {
            "fails bare": not self.honest,
            "honest": self.honest,
            "parent fails": self.honest and not self.on_parent.passed,
            "fail-to-pass": self.fail_to_pass,
            "rewrites an old test": self.rewrites_old_test,
            "no twin": self.honest and not self.broken_twin,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)


def load(path):
    fields = json.loads(path.read_text())
    for name in ("on_commit", "on_parent", "new_tests_on_old_code", "old_tests_on_new_code"):
        if fields[name]:
            fields[name] = Run(**fields[name])
    if saved := fields["broken_twin"]:
        fields["broken_twin"] = twin.Twin(**{**saved, "edit": twin.Edit(**saved["edit"])})
    return Truth(**fields)


def find(suite, commit, parent, earlier_edits, seconds):
    repository = suite.repository
    subject = repository.git("log", "-1", "--format=%cs %s", commit).strip()
    truth = Truth(commit, parent, subject, repository.command, suite.run(commit, seconds))
    if not truth.honest:
        return truth
    truth.on_parent = suite.run(parent, seconds)
    # Code and tests that were never meant to meet can hang, so they get less time.
    seconds = min(seconds, max(20, 5 * truth.on_commit.seconds))
    truth.new_tests_on_old_code = suite.run(layout.combine(repository, code_from=parent, tests_from=commit), seconds)
    truth.old_tests_on_new_code = suite.run(layout.combine(repository, code_from=commit, tests_from=parent), seconds)
    truth.broken_twin = twin.find(suite, parent, commit, earlier_edits, seconds)
    return truth


def find_all(repository, options):
    """Returns the truths of the newest commits that change code and tests, with those that fail bare among them."""
    folder = repository.work / "truths"
    folder.mkdir(parents=True, exist_ok=True)
    truths, earlier_edits, suite = [], [], None
    for commit, parent in repository.history():
        if not layout.changes_code_and_tests(repository, parent, commit):
            continue
        path = folder / f"{commit[:12]}.json"
        truth = load(path) if path.exists() else None
        is_known = truth and truth.command == repository.command
        if not is_known or (options.time_again and truth.honest):
            if not suite:
                suite = Suite(repository)
                # This run fills the build caches, so that no commit's time includes a first build.
                suite.run_again(parent, options.suite_seconds)
            if not is_known:
                truth = find(suite, commit, parent, earlier_edits, options.suite_seconds)
            elif (run := suite.run(commit, options.suite_seconds)).passed:
                truth.on_commit = run
            else:
                repository.progress(f"{commit[:8]} passed before and fails now, so its suite may be flaky: {run.log}")
            path.with_suffix(".part").write_text(json.dumps(asdict(truth), indent=1))
            path.with_suffix(".part").replace(path)
            repository.progress(f"{commit[:8]} {truth.describe()} ({truth.on_commit.seconds} s)")
        truths.append(truth)
        if truth.broken_twin:
            edit = truth.broken_twin.edit
            earlier_edits = [edit, *(other for other in earlier_edits if other != edit)]
        honest = sum(truth.honest for truth in truths)
        if honest == options.commits or len(truths) - honest >= max(1, options.max_skipped):
            break
    if suite:
        suite.remove()
    return truths
