"""The button "Re-run all checks"."""

from collections import Counter

from bot.domain import checks
from tests.support import NONE, PICK, configure, merged, picks_of

EVERYTHING = """
cla: {document: "https://example.com/cla"}
picks: {require_decision: true}
releases: {phases: {open: {}, frozen: {require_approval: true}}}
"""
# These tell of something that has happened, and judge nothing.
NOTICES = {checks.CONFIG_CHECK, checks.REPLY_CHECK}


async def test_it_runs_every_check_of_ours(bot, repo):
    configure(repo, EVERYTHING)
    await bot.ask(merged(repo), PICK)
    pulls = [*picks_of(repo), repo.open_pull("Tune", labels=[NONE], fork=True)]
    await bot.settle()
    seen = set()
    for pull in pulls:
        runs = repo.checks.on(pull.head_sha)
        before = Counter(run.name for run in runs)
        runs[0].suite.rerequest()
        await bot.settle()
        after = Counter(run.name for run in repo.checks.on(pull.head_sha))
        assert after - before == dict.fromkeys(before, 1)
        seen |= before.keys()
    assert seen == {v for name, v in vars(checks).items() if name.endswith("_CHECK")} - NOTICES
