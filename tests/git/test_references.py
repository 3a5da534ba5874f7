import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.git.local import open_local
from bot.history import references
from bot.history.changes import Change
from bot.history.references import Claim
from bot.history.reverts import Timeline
from tests.git.project import URL, text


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
    assert references.landed_numbers(message, "acme/widgets") == numbers


def test_a_title_sheds_what_picking_adds():
    assert references.title("[release/1.0] [core] Fix  it (#12) (#40)") == "[core] Fix it"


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
        (["Note\n\nReverting #12 would break it"], None, None),
        (["Roll back #12"], 1, None),
        (["Fix (#20)", 'Revert "Fix" (#21)\n\nReverts acme/widgets#20'], None, None),
        (["Fix", 'Revert "Fix"\n\nThis reverts commit 1111111.'], None, None),
        (['Revert "Fix" (#13)', 'Revert "Revert "Fix"" (#14)'], 1, 2),
        (['Revert "Fix" (#13)', "Again (#14)\n\nReverts acme/widgets#13"], 1, 2),
        (['Revert "Fix"', "[Reland] Fix (#14)"], 1, 2),
        (['Revert "Fix"', 'Reland "Fix" v2 (#14)', "Undo\n\nReverts #14"], 3, None),
    ],
)
async def test_a_commit_that_says_so_reverts_with_only_a_part(project, later, revert, reland):
    """Each later commit takes away one line of three, or puts it back. So its words decide."""
    versions = [text(l5="fixed", l15="fixed", l25=last) for last in ("fixed", "line 25")]
    ids = [project.commit("Fix (#12)\n\nDifferential Revision: D42", {"a": versions[0]})]
    for index, message in enumerate(later, 1):
        ids.append(
            project.commit(message.replace("0000000", ids[0][:7]), {"a": versions[index % 2]})
        )
    async with open_local(project.path) as repo:
        commits = await repo.commits([ids[-1]], [project.root])
        found = await Timeline(repo, commits, "acme/widgets").status(Change(commits[0]))
    numbered = [ids.index(each[-1].id) if each else None for each in (found.reverts, found.relands)]
    assert numbered == [revert, reland]


@pytest.mark.parametrize(
    ("title", "body", "claim"),
    [
        ("[1.0] Fix the crash (GH-1)", "", Claim((1,))),
        ("[3.12] gh-90: Fix it (GH-1) (#7)", "", Claim((1,), mentioned=(90,))),
        ("Fix it (#1) (#2)", "", Claim((1, 2))),
        ("Fix them (#1, #2 and acme/widgets#3)", "", Claim((1, 2, 3))),
        ("Backport #1 and GH-2", "", Claim((1, 2))),
        ("Fix #1 and #2 for 1.0", "", Claim(mentioned=(1, 2))),
        ("[PR #1/35a310d5 backport][3.13] Fix", "", Claim((1,), ("35a310d5",))),
        ("Fix", f"Cherry-pick of {URL}/1/files, {URL.replace('pull', 'issues')}/2", Claim((1,))),
        ("Fix", "Backport of other/widgets#1 <!-- Backport of #2 -->", Claim()),
        ("Fix C#1 &#2; (#7)", "", Claim()),
        ('Revert "Fix the crash (#2)"', "", Claim(reverts=(2,))),
        ('Revert "Fix the crash (#2)" (#5)', "", Claim((5,), reverts=(2,))),
        ("Take it out", "Reverts acme/widgets#2", Claim(reverts=(2,))),
        ("Fix", "(cherry picked from commit ABCDEF1)", Claim(commits=("abcdef1",))),
    ],
)
def test_what_a_pull_request_claims(title, body, claim):
    assert references.pick_claim(7, title, body, "acme/widgets") == claim


FORMS = [
    "#{}",
    "GH-{}",
    "gh-{}",
    "Acme/Widgets#{}",
    URL + "/{}",
    URL.replace("pull", "issues") + "/{}",
]
NOT_LINKED = [
    "other/widgets#{}",
    "abc#{}",
    "&#{};",
    "https://github.com/acme/gadgets/pull/{}",
    "HIGH-{}",
]


@given(
    st.lists(st.tuples(st.sampled_from(FORMS + NOT_LINKED), st.integers(1, 10**9 - 1))),
    st.sampled_from([" ", ", ", "\r\n", ") (", " and "]),
)
def test_every_reference_that_github_links_is_read_and_no_other(references_made, gap):
    text = gap.join(form.format(number) for form, number in references_made)
    linked = dict.fromkeys(number for form, number in references_made if form in FORMS)
    assert references.numbers(text, "acme/widgets") == list(linked)


def test_a_back_out_names_its_revision():
    message = 'Back out "Another title"\n\nOriginal Phabricator Diff: D807\n'
    assert ("revision", "D807") in references.reverted_names(message)


def test_the_number_that_a_word_means():
    address = "https://github.com/acme/widgets/pull/12"
    for word in (
        "12",
        "12.",
        "<12>",
        "#12:",
        "(#12)",
        "GH-12",
        "acme/widgets#12",
        f"{address}/files",
    ):
        assert references.number_typed(word, "acme/widgets") == 12, word
    for word in ("", "0", "1.2", "1234567", "12a", "#1/#2", "acme/other#12"):
        assert references.number_typed(word, "acme/widgets") is None, word
