import pytest

from bot.git import messages
from bot.git.commit import Commit
from bot.history.reverts import fate
from tests.git.project import URL


@pytest.mark.parametrize(
    ("message", "numbers"),
    [
        ("Fix (#12)", {12}),
        ("Fix (#12) (#40)", {40}),
        ("Merge pull request #12 from acme/fix", {12}),
        (f"Fix\r\n\r\npull request resolved: {URL}/12\r\n", {12}),
        ("Fix\n\nPull-Request: Acme/Widgets#12", {12}),
        ("Fix\n\nPull-Request: https://github.com/other/widgets/pull/12", set()),
        (f"Fix\n\nSee {URL}/12, and #13", set()),
        ('Revert "Fix (#12)"', set()),
        (f"Fix (#15)\n\nghstack PR number:\n{URL}/12 by", {12, 15}),
    ],
)
def test_the_pull_requests_that_a_commit_claims_to_be(message, numbers):
    assert messages.landed_numbers(message, "acme/widgets") == numbers


def test_a_title_sheds_what_picking_adds():
    assert messages.title("[release/1.0] [core] Fix  it (#12) (#40)") == "[core] Fix it"


@pytest.mark.parametrize(
    ("later", "revert", "reland"),
    [
        (["Undo\n\nThis reverts\ncommit 0000000."], 1, None),
        (['Back out "Fix"'], 1, None),
        (["Revert #11, #12 and #13 (#14)"], 1, None),
        (["Revert Android PRs #11, #12 (#14)"], 1, None),
        (["Revert #11 (#12)"], None, None),
        (['Revert "Fix (#12)" and "More (#13)" (#14)'], 1, None),
        (["Undo\n\nThis reverts commits abcdef1 and 0000000."], 1, None),
        (["Undo\n\n- Revert 0000000, which broke the build"], 1, None),
        (["Back out D41 and D42 (#14)"], 1, None),
        (["Undo\n\nReverts #11\n\n#12 needs more work"], None, None),
        (["Revert D4"], None, None),
        (["Undo\n\nReverts other/widgets#12"], None, None),
        (["Undo\n\nReverts acme/widgets#120"], None, None),
        (["Prepare\n\nWe are about to\nrevert #12 later."], None, None),
        (["Note that reverting #12 would break it"], None, None),
        (["Fix (#20)", 'Revert "Fix" (#21)\n\nReverts acme/widgets#20'], None, None),
        (["Fix", 'Revert "Fix"\n\nThis reverts commit 1111111.'], None, None),
        (['Revert "Fix" (#13)', 'Revert "Revert "Fix"" (#14)'], 1, 2),
        (['Revert "Fix" (#13)', "Again (#14)\n\nReverts acme/widgets#13"], 1, 2),
        (['Revert "Fix"', "[Reland] Fix (#14)"], 1, 2),
        (['Revert "Fix"', 'Reland "Fix" v2 (#14)', "Undo\n\nReverts #14"], 3, None),
    ],
)
def test_the_fate_of_a_commit(later, revert, reland):
    first, *rest = (
        Commit(str(index) * 40, "", (), "", "", message)
        for index, message in enumerate(["Fix (#12)\n\nDifferential Revision: D42", *later])
    )
    found = fate(first, rest, "acme/widgets")
    assert [each and int(each.id[0]) for each in (found.revert, found.reland)] == [revert, reland]


def test_a_back_out_names_its_revision():
    claim = messages.revert_claim('Back out "Another title"\n\nOriginal Phabricator Diff: D807\n')
    assert claim.revisions == ("D807",)
