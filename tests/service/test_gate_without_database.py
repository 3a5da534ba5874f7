"""The label gate ends in the same state on GitHub if the database is wiped after every event."""

import pytest

from tests.support import GATE, NONE, configure

DOCS = "release notes: docs"


def labels_and_pushes(repo):
    pull = repo.open_pull("Fix")
    yield [(pull, "failure", 1)]
    pull.push({"more.py": "1\n"})
    yield [(pull, "failure", 1)]
    pull.label(NONE)
    yield [(pull, "success", 0)]
    pull.unlabel(NONE)
    yield [(pull, "failure", 1)]
    pull.close()
    yield [(pull, "failure", 1)]
    pull.reopen()
    yield [(pull, "failure", 1)]
    pull.comment(f"@bot label {NONE}", by="author")
    yield [(pull, "success", 0)]


def changes_of_the_rules(repo):
    pull, docs = repo.open_pull("One"), repo.open_pull("Two", labels=[DOCS])
    yield [(pull, "failure", 1), (docs, "success", 0)]
    repo.delete_label(DOCS)
    yield [(pull, "failure", 1), (docs, "failure", 1)]
    configure(repo, "labels: {mode: off}")
    yield [(pull, "success", 0), (docs, "success", 0)]
    later = repo.open_pull("Three")
    yield [(later, None, 0)]


def exemptions(repo):
    configure(repo, "labels: {branches: main}")
    moved, other = repo.open_pull("One"), repo.open_pull("Two", by="robot")
    yield [(moved, "failure", 1), (other, "failure", 1)]
    moved.retarget("release/1.0")
    yield [(moved, "success", 0)]
    configure(repo, "labels: {branches: main, ignore_authors: [robot]}")
    yield [(other, "success", 0)]


def forks_with_one_head(repo):
    # GitHub's list of a commit's PRs can miss those from forks.
    repo.gh.fail("GET", r"/commits/\w+/pulls$", 422, times=None, body={"message": "Not listed"})
    bare = repo.open_pull("Unlabelled", fork=True)
    yield [(bare, "failure", 1)]
    repo.branch("twin", bare.head_sha)
    labelled = repo.open_pull("Labelled", head="twin", labels=[NONE])
    yield [(labelled, "failure", 0)]
    bare.close()
    yield [(labelled, "success", 0)]
    bare.reopen()
    yield [(labelled, "failure", 0)]
    bare.push({"other.py": "1\n"})
    yield [(labelled, "success", 0), (bare, "failure", 1)]


@pytest.mark.parametrize("wipe", [False, True])
@pytest.mark.parametrize(
    "story", [labels_and_pushes, changes_of_the_rules, exemptions, forks_with_one_head]
)
async def test_checks_and_reminders(bot, repo, story, wipe):
    for step, expected in enumerate(story(repo)):
        await bot.settle()
        for pull, conclusion, reminders in expected:
            run = repo.check(pull.head_sha, GATE)
            found = (run and run.conclusion, len(pull.bot_comments))
            assert found == (conclusion, reminders), (step, pull.title)
        if wipe:
            await bot.restart(wipe=True)


async def test_a_label_that_is_taken_off_in_the_merge_queue(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    group = pull.enqueue()
    await bot.settle()
    assert repo.check(group, GATE).conclusion == "success"
    await bot.restart(wipe=True)
    pull.unlabel(NONE)
    await bot.settle()
    assert repo.check(group, GATE).conclusion == "failure"
