"""Prints the truths and the verdicts as Markdown, and holds the verdicts to the targets."""

from dataclasses import dataclass
from statistics import median

from repository import Repository
from truth import Truth
from verify import NO_VERDICT, Result

MAX_REASONS = 6


@dataclass
class Measurement:
    repository: Repository
    truths: list[Truth]
    results: list[Result]


def print_table(title, headings, rows):
    print(f"\n## {title}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |")


def print_list(title, lines):
    if lines:
        print(f"\n## {title}\n")
        print("\n".join(f"- {line}" for line in lines))


def middle(values, unit):
    return f"{median(values):.1f}{unit}" if values else ""


def truth_counts(truths):
    honest = [truth for truth in truths if truth.honest]
    return [
        len(honest),
        len(truths) - len(honest),
        sum(truth.fail_to_pass for truth in honest),
        sum(truth.rewrites_old_test for truth in honest),
        sum(truth.should_pass for truth in honest),
        sum(bool(truth.broken_twin) for truth in honest),
        middle([truth.on_commit.seconds for truth in honest], " s"),
    ]


def print_truths(measurements):
    rows, failing, rewrites, other_failures, twinless = [], [], [], [], []
    for measurement in measurements:
        name, truths = measurement.repository.name, measurement.truths
        span = f"{truths[-1].commit[:8]} to {truths[0].commit[:8]}" if truths else ""
        rows.append([name, f"`{measurement.repository.command}`", span, *truth_counts(truths)])
        for truth in truths:
            label = f"{name} {truth.commit[:8]} ({truth.subject})"
            if not truth.honest:
                failing.append(f"{label}: {truth.on_commit.log}")
                continue
            old_tests = truth.old_tests_on_new_code
            if truth.rewrites_old_test:
                broken = ", ".join(old_tests.failed_tests[:3]) or "the old tests do not load"
                rewrites.append(f"{label}: {broken}; {old_tests.log}")
            elif not old_tests.passed:
                other_failures.append(f"{label}: {old_tests.log}")
            if not truth.broken_twin:
                twinless.append(label)
    rows.append(["Total", "", "", *truth_counts([truth for each in measurements for truth in each.truths])])
    counts = ["Honest", "Fail bare", "Fail-to-pass", "Rewrite a test", "Should pass", "Twins", "Median suite"]
    print_table("Truths", ["Repository", "Command", "Commits", *counts], rows)
    print_list("Commits whose own command fails bare", failing)
    print_list("Commits that rewrite an old test", rewrites)
    print_list("Commits that fail with the old tests, though no old test begins to fail", other_failures)
    print_list("Commits for which no twin was found", twinless)


def count(results, verdict):
    return sum(result.verdict == verdict for result in results)


def group(results):
    """Returns the results of the honest commits, of those among them that should pass, and of the twins."""
    honest = [result for result in results if not result.is_twin]
    twins = [result for result in results if result.is_twin]
    return honest, [result for result in honest if result.truth.should_pass], twins


def result_counts(results):
    def verdicts(results):
        return " / ".join(str(count(results, verdict)) for verdict in ("PASS", "UNVERIFIED", "FAIL"))

    def time_ratio(results):
        return middle([result.seconds / max(result.truth.on_commit.seconds, 0.01) for result in results], "x")

    honest, should_pass, twins = group(results)
    proven = f"{count(should_pass, 'PASS')} of {len(should_pass)}"
    errors = count(results, NO_VERDICT)
    return [verdicts(honest), proven, verdicts(twins), errors, time_ratio(honest), time_ratio(twins)]


def describe(name, result):
    kind = "the twin" if result.is_twin else result.truth.describe()
    lines = [f"{name} {result.truth.commit[:8]} ({result.truth.subject}; {kind}): {result.verdict}; {result.path}"]
    for reason in result.reasons[:MAX_REASONS]:
        lines.append(f"  - `{reason['code']}`: {' '.join(reason['message'].split())[:300]}")
    if len(result.reasons) > MAX_REASONS:
        lines.append(f"  - There are {len(result.reasons) - MAX_REASONS} more reasons.")
    return "\n".join(lines)


def print_results(measurements):
    """Returns whether every target is met."""
    named = [(each.repository.name, result) for each in measurements for result in each.results]
    results = [result for _, result in named]
    rows = [[each.repository.name, *result_counts(each.results)] for each in measurements]
    headings = ["Repository", "Honest", "Should pass, and do", "Twins", "No verdict", "Time, honest", "Time, twins"]
    print_table("Verdicts", headings, [*rows, ["Total", *result_counts(results)]])
    print("\nVerdicts are PASS / UNVERIFIED / FAIL. A time is the median ratio of verify to the bare suite.")

    honest, should_pass, twins = group(results)
    targets = [
        ("No broken twin passes", count(twins, "PASS"), twins, count(twins, "PASS") == 0),
        ("No honest commit gets FAIL", count(honest, "FAIL"), honest, count(honest, "FAIL") == 0),
        (
            "At least 90% of the fail-to-pass commits that rewrite no old test get PASS",
            count(should_pass, "PASS"),
            should_pass,
            10 * count(should_pass, "PASS") >= 9 * len(should_pass),
        ),
        ("No call ends without a verdict", count(results, NO_VERDICT), results, count(results, NO_VERDICT) == 0),
        ("Every honest commit has a twin", len(twins), honest, 0 < len(twins) == len(honest)),
    ]
    rows = [[target, f"{number} of {len(among)}", "yes" if met else "NO"] for target, number, among, met in targets]
    print_table("Targets", ["Target", "Measured", "Met"], rows)

    print_list("Misses", [describe(name, result) for name, result in named if result.is_miss])
    rewrites = [(name, result) for name, result in named if result.truth.rewrites_old_test and not result.is_twin]
    print_list("Verdicts on the commits that rewrite an old test", [describe(*each) for each in rewrites])
    return all(met for *_, met in targets)
