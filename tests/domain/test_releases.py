import pytest
from packaging.version import Version

from bot.domain.releases import (
    branch_series,
    branches_making,
    next_release,
    released,
    title_version,
)


@pytest.mark.parametrize(
    "title",
    [
        "[v1.0.0] Release Tracker",
        "[v.1.0.0] Release Tracker",
        "[v1.0.1] Release Schedule and Tracker",
        "[v1.0] Release Tracker",
        "Release tracker for 1.0.2",
        "2027 plan: V1.0 tracker",
    ],
)
@pytest.mark.parametrize("branch", ["release/1.0", "release/1.0.x", "release-1.0", "1-0-stable"])
def test_titles_match_their_branches(title, branch):
    assert branches_making(title_version(title), [branch, "release/1.1", "main"]) == [branch]


def test_versions_are_compared_as_numbers():
    version = title_version("[v1.10.0] Release Tracker")
    assert branches_making(version, ["release/1.1", "release/11.0"]) == []
    assert title_version("Release Tracker 2027") is None


def test_the_likeliest_branch_comes_first():
    names = ["release/1", "release/1.0-test", "release/1.0"]
    assert branches_making(Version("1.0.0"), names) == names[::-1]


@pytest.mark.parametrize(
    ("branch", "tags", "expected"),
    [
        ("release/1.1", ["v1.0.0", "v1.10.0", "v1.1.0-rc1", "nightly"], "1.1.0"),
        ("release/1.1", ["v1.1"], "1.1.1"),
        ("release/1.1", ["1.1.9", "release-1.1.10"], "1.1.11"),
        ("release/2.x", [], "2.0.0"),
    ],
)
def test_the_next_release(branch, tags, expected):
    assert str(next_release(branch_series(branch), released(tags))) == expected
