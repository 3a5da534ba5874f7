import pytest

from bot.domain.releases import branch_series, released, tag_version
from bot.git.commit import Commit
from bot.history.origin import Change, Timeline


@pytest.mark.parametrize(
    ("branch", "series"),
    [
        ("release/2.0-rc1", (2, 0)),
        ("release/2.0-hotfix-1", (2, 0)),
        ("release/2.0-2", (2, 0)),
        ("release/v2.1-py3", (2, 1)),
        ("release/py3-2.1", (2, 1)),
        ("release/s3-v2", (2,)),
        ("releases/2.1/main", (2, 1)),
        ("REL_16_STABLE", (16,)),
        ("stable3.1", (3, 1)),
        ("release/2027-01-15", (2027, 1, 15)),
        ("release/next", ()),
        # A pattern that backtracks would never finish this ordinary name.
        ("123-improve-the-documentation-for-installing-on-windows-and-elsewhere/2", (123,)),
    ],
)
def test_a_branchs_version_is_told_from_its_other_numbers(branch, series):
    assert branch_series(branch) == series


def test_tags_as_projects_spell_them():
    spellings = ["v1.2.0", "V1.2", "rel/1.2.0", "releases/v1.2.0", "release-1.2.0"]
    assert {tag_version(tag) for tag in spellings} == {tag_version("1.2.0")}
    assert tag_version("9" * 5000) is None


def test_tags_may_bear_the_projects_name_unless_there_are_several_projects():
    own = ["s3fs-1.2.0", "s3fs-1.3.0rc1", "nightly"]
    assert released(own) == {tag_version("1.2.0"): "s3fs-1.2.0"}
    assert released([*own, "docs@1.3.0"]) == {}
    assert list(released([*own, "v1.0.0"]).values()) == ["v1.0.0"]


def test_a_revert_by_title_undoes_the_last_of_thousands_of_namesakes():
    texts = ["Update the pin"] * 2000 + ['Revert "Update the pin"']
    changes = [
        Change(Commit(f"{n:07}".ljust(40, "a"), "", (), "", "", t)) for n, t in enumerate(texts)
    ]
    line = Timeline(changes, None)
    assert [change for change in changes if not line.in_effect(change)] == [changes[-2]]


def test_a_revert_that_names_only_a_phabricator_revision_is_followed():
    texts = ["Tune it\n\nDifferential Revision: D123", "Revert D123"]
    change, revert = (Change(Commit(str(n) * 40, "", (), "", "", t)) for n, t in enumerate(texts))
    assert Timeline([change, revert], None).undone_by(change) is revert
