import re

import pytest

from bot.notes import draft
from bot.tracker.answers import paginate
from tests.support import PICK, merged, offered, open_tracker, picks_of, visible

RUNTIME = ["release notes: runtime"]
DRAFT = "@bot notes --draft-release"


@pytest.fixture
def tracker(gh, repo):
    with gh.silent():
        repo.tag("v0.9.0", "main")
        merged(repo, "Tell @team <!-- now", labels=RUNTIME, by="contributor")
        repo.branch("release/1.0")
        repo.tag("v1.0.0-rc1", "release/1.0")
        return open_tracker(repo, "[v1.0] Release Tracker")


def pages(thread):
    return [c for c in thread.bot_comments if c.body.startswith("**Notes, part")]


async def test_notes_start_at_the_last_release_credit_picks_and_ping_nobody(bot, repo, tracker):
    source = merged(repo, "Fix the leak", {"a": "1"}, labels=RUNTIME)
    await bot.ask(source, PICK)
    picks_of(repo)[0].merge("squash")

    reply = await bot.ask(tracker, "@bot notes")
    assert reply == (
        "**Notes for `release/1.0` since `v0.9.0`.** "
        "2 commits: 2 changes listed, 0 for triage, 0 commits left out.\n\n"
        "### runtime\n\n"
        "- Tell @&#8203;team &lt;!-- now by contributor in #1\n"
        f"- Fix the leak by author in #{source.number}"
    )

    (corrected,) = offered(await bot.ask(tracker, "@bot notes --since v1.0.0-rcl"))
    assert "since `v1.0.0-rc1`.** 1 commit: 1 change listed" in await bot.ask(tracker, corrected)


async def test_long_notes_continue_in_pages_that_the_next_run_keeps_current(bot, gh, repo, tracker):
    with gh.silent():
        for index in range(130):
            # Escaping makes each title five times as long.
            sha = repo.commit("release/1.0", {}, f"{index} {'&' * 200}")
            repo.record_merged_pull(100 + index, f"{index} {'&' * 200}", sha, labels=RUNTIME)
        repo.tag("late", repo.git("rev-parse", "release/1.0~20").strip())

    await bot.ask(tracker, "@bot notes")
    first, *_ = written = pages(tracker)
    text = "\n".join(visible(page.body) for page in written)
    assert re.findall(r"in #(\d+)$", text, re.M) == ["1", *map(str, range(100, 230))]
    assert text.count("### runtime") == len(written) == 3
    assert all(page.html_url in tracker.bot_comments[-1].body for page in written)

    written[1].delete()
    await bot.ask(tracker, "@bot notes")
    assert len(pages(tracker)) == 3

    await bot.restart(wipe=True)
    await bot.ask(tracker, "@bot notes --since late")
    assert pages(tracker) == [first]
    assert first.body.startswith("**Notes, part 1 of 1**")


def test_a_page_never_ends_between_a_finding_and_its_command():
    finding = "x" * 500 + " Comment on #1:\n\n```\n@bot cancel\n```\n\n"
    parts = paginate("### Heading\n\n" + finding * 300)
    assert [part.count("```\n@bot") for part in parts] == [part.count("#1:") for part in parts]
    assert (len(parts), sum(part.count("#1:") for part in parts)) == (3, 300)


@pytest.mark.parametrize("when", ["after", "late"])
async def test_there_is_one_draft_though_a_reply_is_lost(bot, gh, repo, tracker, when):
    gh.fail("POST", "/releases$", when=when, delay=9 if when == "late" else 0)
    reply = await bot.ask(tracker, DRAFT)
    await gh.landed()
    (release,) = repo.releases.all
    assert reply.startswith("**The notes are in the draft release `v1.0.0`:**")
    assert (release.draft, release.target_commitish) == (True, "release/1.0")
    assert "by @contributor in #1" in release.body


async def test_a_draft_is_kept_current_until_a_person_writes_or_publishes(bot, repo, tracker):
    release = repo.releases.create("1.0.0", draft=True, body="")
    await bot.ask(tracker, DRAFT)
    merged(repo, "Late fix", {"a": "1"}, labels=RUNTIME, base="release/1.0")
    await bot.ask(tracker, DRAFT)
    ours = release.body
    assert "Late fix" in ours

    for edited in (f"Highlights\r\n\r\n{ours}", f"{ours}\nThanks, all", "Mine"):
        repo.releases.edit(release, body=edited)
        assert "has a person's text" in await bot.ask(tracker, DRAFT)
        assert release.body == edited

    repo.releases.edit(release, body="", draft=False)
    assert "already published" in await bot.ask(tracker, DRAFT)
    assert (repo.releases.all, release.body) == ([release], "")


async def test_a_draft_that_is_too_long_loses_its_triage_or_is_refused(bot, gh, repo, tracker):
    count = draft.MAX_CHARACTERS // 1250 + 1
    with gh.silent():
        pulls = [
            repo.record_merged_pull(100 + n, "&" * 250, repo.commit("release/1.0", {}, f"Step {n}"))
            for n in range(count)
        ]
    assert "The lists for triage do not fit" in await bot.ask(tracker, DRAFT)
    body = repo.releases.all[0].body
    with gh.silent():
        for pull in pulls:
            pull.label(*RUNTIME)
    assert "longer than GitHub allows" in await bot.ask(tracker, DRAFT)
    assert repo.releases.all[0].body == body
