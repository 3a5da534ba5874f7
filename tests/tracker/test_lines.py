"""Release lines, their tags and their order, as the commands show them."""

import pytest

from bot.github import markers
from tests.support import NONE, PICK, configure, merged, offered, open_tracker, picks_of
from tests.tracker.boards import board, entries, ref, states

RUNTIME = ["release notes: runtime"]
CLI, AGENT = "release/cli/2.3", "release/agent/2.3"


def pick_onto(branch):
    return PICK.replace("release/1.0", branch)


@pytest.fixture
def talk(gh, repo):
    with gh.silent():
        return repo.open_pull("Talk", labels=[NONE])


@pytest.mark.parametrize(
    ("shipped", "early", "coming"),
    [
        ("v1.0.0.RELEASE", "v1.0.1.M1", "v1.0.1.RELEASE"),
        ("1.0.0.Final", "1.0.1.CR1", "1.0.1.Final"),
        ("rel_1_0_0", "rel_1_0_1b1", "rel_1_0_1"),
        ("go1.0.0", "go1.0.1rc1", "go1.0.1"),
    ],
)
async def test_a_release_counts_however_it_is_tagged(bot, gh, repo, talk, shipped, early, coming):
    with gh.silent():
        merged(repo, "Shipped", {"a": "1"}, labels=RUNTIME, base="release/1.0")
        repo.tag(shipped, "release/1.0")
        late = merged(repo, "Late fix", {"b": "1"}, labels=RUNTIME, base="release/1.0")
        repo.tag(early, "release/1.0")
    assert f"already, as `{shipped}`" in await bot.ask(talk, "@bot track release/1.0 1.0.0")
    reply = await bot.ask(talk, "@bot track release/1.0")
    (tracker,) = repo.issues
    assert reply == f"**Opened the tracker for `release/1.0`:** {tracker.html_url}"
    assert tracker.title == "[v1.0.1] Release Tracker"
    assert len(states(tracker)) == 1
    assert shipped in board(tracker).body

    notes = await bot.ask(tracker, "@bot notes")
    assert f"since `{shipped}`.** 1 commit" in notes
    assert f"Late fix by author in {ref(late)}" in notes
    assert f"since `{shipped}`" in await bot.ask(tracker, "@bot notes --since 1.0")
    await bot.ask(tracker, "@bot notes --draft-release")
    assert [release.tag_name for release in repo.releases.all] == [coming]


async def test_a_tag_that_cannot_be_read_is_named_with_a_way_on(bot, repo, talk):
    repo.tag("v1.0.0-walrus", "release/1.0")
    reply = await bot.ask(talk, "@bot track release/1.0")
    assert "cannot tell whether the tag `v1.0.0-walrus` is a release" in reply
    repo.issues[0].close()
    await bot.ask(talk, offered(reply)[0])
    tracker = repo.issues[1]
    assert tracker.title == "[v1.0.1] Release Tracker"

    for command in ("@bot notes", "@bot notes --draft-release"):
        reply = await bot.ask(tracker, command)
        assert "the tag `v1.0.0-walrus`" in reply
        again = await bot.ask(tracker, offered(reply)[0])
        assert "0 commits: " in again
        assert "cannot tell" not in again


@pytest.fixture
def products(gh, repo):
    with gh.silent():
        repo.tag("agent@2.2.0", "main")
        merged(repo, "Early", {"a": "1"}, labels=RUNTIME)
        repo.tag("cli@2.3.0", "main")
        repo.branch(CLI)
        repo.branch(AGENT)


async def test_each_product_has_its_tracker_phase_board_and_notes(bot, repo, talk, products):
    for branch in (CLI, AGENT):
        assert "Opened the tracker" in await bot.ask(talk, f"@bot track {branch}")
    cli, agent = repo.issues
    assert (cli.title, agent.title) == (
        "[v2.3.1] cli Release Tracker",
        "[v2.3.0] agent Release Tracker",
    )
    assert agent.html_url in await bot.ask(talk, f"@bot track {AGENT}")

    await bot.ask(cli, "@bot phase closed")
    source = merged(repo, labels=RUNTIME)
    await bot.ask(source, pick_onto(f"{CLI} {AGENT}"))
    assert [pull.base for pull in picks_of(repo)] == [AGENT]
    assert (states(cli), states(agent)) == ([("refused", ref(source))], [("open", ref(source))])
    assert (len(entries(cli)), len(entries(agent))) == (0, 1)

    assert f"`{CLI}` since `cli@2.3.0`.** 0 commits" in await bot.ask(cli, "@bot notes")
    assert f"`{AGENT}` since `agent@2.2.0`.** 1 commit" in await bot.ask(agent, "@bot notes")
    repo.releases.create("cli@2.3.0", draft=False, body="The CLI's")
    await bot.ask(agent, "@bot notes --draft-release")
    assert {release.tag_name for release in repo.releases.all} == {"cli@2.3.0", "agent@2.3.0"}


async def test_two_products_can_be_at_one_version(bot, repo, talk):
    for branch in (CLI, AGENT):
        repo.branch(branch)
        assert "Opened the tracker" in await bot.ask(talk, f"@bot track {branch}")
    assert [issue.title.split()[:2] for issue in repo.issues] == [
        ["[v2.3.0]", "cli"],
        ["[v2.3.0]", "agent"],
    ]


async def test_a_milestone_is_for_the_product_that_it_names(bot, gh, repo, products):
    with gh.silent():
        for title in ("cli 2.3.0", "Agent v2.3", "2.3.0"):
            merged(repo, f"For {title}", {title: "1"}).set_milestone(title)
    reply = await bot.ask(open_tracker(repo, "Agent 2.3.0 release"), "@bot audit")
    assert "For Agent v2.3" in reply
    assert "For 2.3.0" in reply
    assert "For cli" not in reply


@pytest.mark.slow
async def test_a_tracker_that_names_no_product_is_shared_until_one_has_its_own(
    bot, repo, talk, products
):
    await bot.ask(open_tracker(repo, "[v2.3.1] Release Tracker"), "@bot phase closed")
    source = merged(repo)
    await bot.ask(source, pick_onto(f"{CLI} {AGENT}"))
    assert picks_of(repo) == []
    await bot.ask(talk, f"@bot track {AGENT} 2.3.1")
    await bot.ask(source, pick_onto(f"{CLI} {AGENT}"))
    assert picks_of(repo) == []
    await bot.ask(repo.issues[-1], "@bot phase open")
    await bot.ask(source, pick_onto(f"{CLI} {AGENT}"))
    assert [pull.base for pull in picks_of(repo)] == [AGENT]


async def test_a_tracker_stays_with_the_branch_that_it_was_opened_for(bot, repo):
    for branch in (CLI, AGENT):
        repo.branch(branch)
    body = markers.mark("Opened before titles named a product.", "tracker", CLI)
    title, labels = "[v2.3.0] Release Tracker", ["release tracker"]
    tracker = repo.open_issue(title, body=body, by="pickwick[bot]", labels=labels)
    await bot.ask(tracker, "@bot phase closed")
    await bot.ask(merged(repo), pick_onto(f"{CLI} {AGENT}"))
    assert [pull.base for pull in picks_of(repo)] == [AGENT]
    repo.tag("cli@2.3.0", CLI)
    repo.delete_branch(CLI)
    assert "Notes for `cli@2.3.0`" in await bot.ask(tracker, "@bot notes")


@pytest.mark.slow
async def test_the_reply_and_the_audit_agree_on_the_newer_branches(bot, gh, repo):
    newer = ["release/1.1.x", "release-1.2", "release/2"]
    strangers = ["release/1.1-test", "orig/release/1.1", "release/cli/1.1"]
    configure(repo, "picks:\n  branches: ['**/release/**', 'release-*']\n")
    with gh.silent():
        for name in newer + strangers:
            repo.branch(name)
    reply = await bot.ask(merged(repo), PICK)
    picks_of(repo)[0].merge("squash")
    audit = await bot.ask(open_tracker(repo), "@bot audit")
    for text in (reply, audit):
        assert [name for name in newer + strangers if f"`{name}`" in text] == newer


async def test_track_suggests_the_branch_of_the_version_that_was_typed(bot, repo, talk):
    for name in ("release/2.0", "release/next", "work-1.0"):
        repo.branch(name)
    for typed, cause, line in [
        ("1.0", "The branch `1.0` does not exist", "release/1.0"),
        ("v1.0.3", "does not exist", "release/1.0"),
        ("1.0 1.0.3", "does not exist", "release/1.0 1.0.3"),
        ("release/3.0 3.0.0", "`release/3.0` does not exist. If it is new, push it", "release/2.0"),
        ("work-1.0", "`work-1.0` is not a release branch", "release/1.0"),
        ("release/next", "`release/next` has no version in its name", "release/2.0"),
    ]:
        reply = await bot.ask(talk, f"@bot track {typed}")
        assert cause in reply
        assert offered(reply) == [f"@pickwick track {line}"]
    assert repo.issues == []
