import pytest

from bot.ci.jobs import likeness
from bot.ci.logs import TAIL_BYTES, errors_in
from tests.ci.support import advance, exits, headline, open_pull, passes, sections, summary
from tests.support import configure

OLD, NEW = "FAILED t.py::test_old", "FAILED t.py::test_new"


@pytest.mark.parametrize(
    ("log", "errors"),
    [
        (
            "E  KeyError: 1\nFAILED a/t.py::T::test_x[a b] - KeyError",
            [
                "FAILED a/t.py::T::test_x[a b]",
                "KeyError: 1",
                "E  KeyError: 1",
                "FAILED a/t.py::T::test_x[a b] - KeyError",
            ],
        ),
        ("FAIL: test_x (a.T.test_x)\nFAILED (failures=1)", ["FAIL: test_x (a.T.test_x)"]),
        ("    --- FAIL: TestA/b (0.01s)\nFAIL\tx/y\t0.2s", ["FAIL: TestA/b"]),
        ("test a::b ... FAILED\nerror: test failed, to rerun", ["a::b"]),
        ("#8 1.52 ---- a::b stdout ----", ["a::b"]),
        ("  ● Console\n  \x1b[1m● Cart adds\x1b[0m", ["Cart adds"]),
        ("[ERROR] a.BTest.c -- Time elapsed: 0.1 s <<< FAILURE!", ["a.BTest.c"]),
        ("BTest > c() FAILED\n> Task :test FAILED", ["BTest > c() FAILED"]),
        ("The following tests FAILED:\n\t  3 - io (SEGFAULT)", ["io (SEGFAULT)"]),
        ("a.c:1:2: warning: w\na.c:3:4: error: e\nmake: *** Error 1", ["a.c:3:4: error: e"]),
        ("ERROR: No matching distribution for x", ["ERROR: No matching distribution for x"]),
        ("[   31s] FAILED t.py::test_x", ["FAILED t.py::test_x"]),
        ("pkg> FAIL: a.b.test_x", ["FAIL: a.b.test_x"]),
        ("____ T.test_x ____\n  \tTest:  \tTestA/b", ["T.test_x", "TestA/b"]),
        ("Failed tests:   clean(a.BTest): expected [true]", ["clean(a.BTest)"]),
        ("RuntimeError: Command docker exec failed with exit code 1", []),
    ],
)
def test_errors(log, errors):
    assert list(errors_in(log)) == errors


@pytest.mark.parametrize(
    ("log", "theirs", "ours"),
    [
        (OLD + " - %", "assert 1 == 2", "KeyError"),
        ("E   %\n" + OLD, "assert 1 == 2", "assert 3 == 2"),
        ("ERROR: test_x (a.T)\n%", "KeyError: 1", "ImportError: a"),
        ("--- FAIL: TestA (0.1s)\n    a_test.go:7: %", "got 1", "no file"),
        ("test a ... FAILED\r\nthread 'a' (7) panicked at a.rs:1:2:\r\n%", "empty", "full"),
        ("● adds\n  Received: %", "1", "2"),
        ("BTest > c() FAILED\n  java.lang.% at B.java:3", "AssertionError", "IOException"),
        ("error[E0308]: mismatched types\n  --> %:1:2", "a.rs", "b.rs"),
        (OLD + "\n%", "", "run.sh: line 3: 77 Segmentation fault"),
        (OLD + "\n%", "", "error: no wheel was built"),
        (OLD + "\n%", "", f"{NEW}[{'x' * 400}] - {'y' * 400}"),
        (OLD + "\n%", "", f"BTest > {'x' * 400} FAILED"),
    ],
)
def test_a_known_failure_does_not_hide_another(log, theirs, ours):
    base = errors_in(log.replace("%", theirs))
    assert likeness(errors_in(log.replace("%", ours)), base) == "other"
    assert likeness(errors_in(log.replace("%", theirs).replace("7", "8")), base) == "same"
    assert likeness([*base, "Timed out"], base) == "other"


def test_one_more_failure_among_hundreds_is_news():
    many = "".join(f"{OLD}_{n}\n" for n in range(300))
    assert likeness(errors_in(many + NEW), errors_in(many + OLD)) == "other"
    assert likeness(errors_in(many), errors_in(many)) == "same"


def log_calls(gh):
    return [call.path for call in gh.api_calls if call.path.endswith("/logs")]


async def test_jobs_that_report_only_an_exit_code(bot, gh, repo):
    token = "ghp_" + "a" * 36
    cases = {
        "same": (OLD, "noise\n" * (TAIL_BYTES // 20) + OLD),
        "other-test": (OLD, f"{OLD}\n{NEW}"),
        "too-long": ("--- FAIL: TestA", "noise\n" * (TAIL_BYTES // 20) + "--- FAIL: TestA"),
        "half-a-key": (OLD, f"{OLD}\n-----BEGIN PRIVATE KEY-----\n{NEW}"),
        "silent": ("Killed", "Killed"),
        "expired": (None, OLD),
        "own-pattern": ("Lint: a is bad", "Lint: a is bad"),
        "secret": (OLD, f"error: @maintainer <b> {token}"),
    }
    with gh.silent():
        exits(repo, configure(repo, "ci: {error_patterns: ['Lint: * bad']}"), "build", "Killed")
        passes(repo, "main", "build")
        passes(repo, advance(repo), "build", "test (cpu, 2, 2)")
        pull = open_pull(repo)
        for name, (theirs, ours) in cases.items():
            exits(repo, "main", name, theirs)
            exits(repo, pull.head_sha, name, ours)
        for _ in range(3):
            exits(repo, pull.head_sha, "build", "Killed")
        exits(repo, "main", "other-step", "Killed")
        exits(repo, pull.head_sha, "other-step", "Killed", step="Compile")
        exits(repo, "main", "test (cpu, 1, 2)", OLD)
        exits(repo, pull.head_sha, "test (cpu, 2, 2)", OLD)
        exits(repo, pull.head_sha, "test (gpu, 1, 1)", NEW)
    await bot.ask(pull, "@bot ci")
    assert sections(pull) == {
        "New failures": ["build", "other-step", "other-test", "secret"],
        "Unclassified": ["expired", "half-a-key", "silent", "test (gpu, 1, 1)", "too-long"],
        "Broken trunk": ["own-pattern", "same", "test (cpu, 2, 2)"],
    }
    assert f"  `{OLD}` in the step `Test`\n" in summary(pull)
    assert "`error: @maintainer <b> [redacted]`" in summary(pull)
    # The storage host answers 403 to a token.
    assert {call.status for call in gh.calls if "/job-logs/" in call.path} - {0} == {200, 206}
    await bot.settle(3600)
    before = log_calls(gh)
    await bot.ask(pull, "@bot ci")
    assert log_calls(gh) == before
    served = [call.path for call in gh.api_calls if call.status == 302]
    assert len(served) == len(set(served)) == len(set(before)) - 1


async def test_logs_past_the_limit_excuse_nothing_until_they_are_read(bot, gh, repo):
    with gh.silent():
        pull = open_pull(repo)
        for n in range(16):
            exits(repo, "main", f"job-{n}", OLD)
            exits(repo, pull.head_sha, f"job-{n}", OLD)
    await bot.ask(pull, "@bot ci")
    assert headline(pull) == "15 Unrelated Failures, 1 Unclassified Failure"
    await bot.settle(3700)
    assert (headline(pull), len(log_calls(gh))) == ("16 Unrelated Failures", 32)
