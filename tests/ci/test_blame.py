import pytest

from bot.ci.blame import Errors, Past, blame
from bot.ci.jobs import CIJob, JobAttempt, error_lines, likeness

ATTEMPTS = {
    "P": JobAttempt("passed"),
    "F": JobAttempt("failed", errors=("FAILED test_cache",)),
    "O": JobAttempt("failed", errors=("FAILED test_other",)),
    "G": JobAttempt("failed", errors=("Process completed with exit code 1.",)),
    "U": JobAttempt("failed", annotated_run=7),
    "T": JobAttempt("failed", errors=("Timed out",)),
    "N": JobAttempt("failed", errors=("FAILED test_cache",), suite=2),
    "C": JobAttempt("cancelled"),
    "R": JobAttempt("pending"),
}


def job(attempts):
    return CIJob("test", "github-actions", "CI", tuple(ATTEMPTS[each] for each in attempts))


@pytest.mark.parametrize(
    ("head", "base", "others", "kind"),
    [
        ("F", "P", "", "new"),
        ("F", "F", "", "broken"),
        ("G", "G", "", "unclassified"),
        ("T", "T", "", "unclassified"),
        ("GGG", "P", "GP", "new"),
        ("F", "O", "", "new"),
        ("F", "U", "", "unclassified"),
        ("U", "F", "", "unclassified"),
        ("F", "", "F F", "unclassified"),
        ("F", "C", "", "unclassified"),
        ("F", "R", "", "unclassified"),
        ("PF", "P", "", "flaky"),
        ("PN", "P", "", "new"),
        ("T", "G", "", "new"),
        ("FF", "P", "", "new"),
        ("F", "FP", "", "flaky"),
        ("F", "OP", "", "new"),
        ("F", "P", "F P F", "flaky"),
        ("F", "P", "P F F", "new"),
        ("F", "P", "F P O", "new"),
        ("G", "P", "G P G", "new"),
    ],
)
def test_classes(head, base, others, kind):
    runs = {f"commit{n}": [job(each)] for n, each in enumerate(others.split())}
    past = Past("base", runs | {"base": [job(base)] if base else []})
    assert blame(job(head), past, Errors({})).kind == kind


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("a.py:12: Error at 0x7f3a after 1.5s", "a.py:14: Error at 0x9c11 after 20s", "same"),
        ("Error in /tmp/abc/out, run 9912345", "Error in /tmp/xyz/out, run 9912399", "same"),
        ("FAILED test_1", "FAILED test_2", "other"),
        ("5 tests failed", "2 tests failed", "other"),
        ("FAILED a\nFAILED b", "FAILED a", "other"),
        ("FAILED a", "FAILED a\nFAILED b", "same"),
        ("Your tests failed on CircleCI", "Your tests failed on CircleCI", "unknown"),
        ("Build #12 failed", "FAILED a", "other"),
        ("FAILED a", "Process completed with exit code 1.", "other"),
        ("Build #12 failed", "Build #11 failed\nFAILED a", "other"),
        ("Build #12 failed (1 hour, 2 minutes)", "Build #11 failed (40 seconds)", "unknown"),
        ("Process completed with exit code 139.", "Process completed with exit code 1.", "other"),
        ("mypy check failed", "ruff check failed", "other"),
        ("FAILED a", "", "unknown"),
    ],
)
def test_likeness(ours, theirs, expected):
    assert likeness(error_lines([ours]), error_lines([theirs])) == expected
