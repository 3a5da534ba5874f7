import pytest

from bot.core.versions import branch_series, tag_version
from bot.git import Commit
from bot.releases.changes import Change
from bot.releases.timeline import Timeline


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


def test_a_revert_that_names_only_a_phabricator_revision_is_followed():
    texts = ["Tune it\n\nDifferential Revision: D123", "Revert D123"]
    change, revert = (Change(Commit(str(n) * 40, "", (), "", "", t)) for n, t in enumerate(texts))
    assert Timeline([change, revert], None).undone_by(change) is revert
