"""More work than the default budgets allow at once. `benchmarks/burst.py` has the full sizes."""

import pytest

from benchmarks.burst import PEOPLE, burst, config_change, pass_time
from bot.github.models import seconds, timestamp
from bot.store.spending import HOUR, Allowance, Need, Spender
from tests.ci.support import summaries
from tests.support import (
    FIDELITY,
    GATE,
    NONE,
    PICK,
    configure,
    merged,
    open_tracker,
    picks_of,
    visible,
)

WAIT = "has to wait until about"


def said(pull):
    return "\n".join(visible(comment.body) for comment in pull.bot_comments)


def writes(gh, path):
    return [c for c in gh.calls if c.is_write and c.path.endswith(path) and c.status < 300]


async def use_up_the_hour(bot, repo, used=104):
    """By default, leaves room for 19 notices, and none for a command's writes."""
    await bot.restart(WRITES_PER_HOUR="130", WRITES_PER_MINUTE="1000")
    await bot.settle()
    spender = Spender(bot.server.services.database, repo.installation.id)
    assert await spender.hold(Need((Allowance("content", 130, HOUR),), used)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("people", PEOPLE)
async def test_a_burst_stays_beneath_githubs_limits_and_repeats_nothing(bot, repo, people):
    found = await burst(bot, repo, 12, people, within=0)
    assert sum(call.is_api for call in found.writes) > 80, "too few for GitHub to have refused any"
    assert found.repeats == 0
    assert found.content_writes <= 6 * 12
    assert found.api_calls <= 25 * 12
    assert found.seconds <= 600
    (board,) = [c.body for c in found.tracker.bot_comments if '"board:' in c.body]
    assert all(f"Fix {n}" in board for n in range(12))


@pytest.mark.slow
async def test_a_config_change_costs_two_calls_for_each_open_pull(bot, repo):
    assert await config_change(bot, repo, 70) <= 2 * 70 + 10


@pytest.mark.slow
async def test_a_maintainer_is_told_of_every_request_that_waits(bot, gh, repo):
    with gh.silent():
        pulls = [merged(repo, files={f"{n}.py": "1\n"}) for n in range(14)]
    await use_up_the_hour(bot, repo)
    for pull in pulls:
        pull.comment(PICK)
    await bot.settle()
    assert [WAIT in said(pull) for pull in pulls] == [True] * 14
    assert writes(gh, "git-receive-pack") == []

    # Checks have a budget of their own, and a waiting job makes no call.
    before, other = len(gh.api_calls), repo.open_pull("Fix", labels=[NONE])
    await bot.settle(HOUR / 2)
    assert repo.check(other.head_sha, GATE).conclusion == "success"
    assert not [c for c in gh.api_calls[before:] if c.path.endswith(("/issues", "/pulls/1"))]

    await bot.settle(HOUR)
    assert [said(pull).startswith("**Picked onto") for pull in pulls] == [True] * 14
    assert not [pull for pull in pulls if WAIT in said(pull)]
    assert len(writes(gh, "git-receive-pack")) == 14


@pytest.mark.slow
async def test_past_the_share_for_notices_a_check_tells_of_the_wait(bot, gh, repo):
    with gh.silent():
        pulls = [merged(repo, files={f"{n}.py": "1\n"}) for n in range(4)]
    await use_up_the_hour(bot, repo, 121)
    for pull in pulls:
        pull.comment(PICK)
    await bot.settle()
    checks = [repo.check(pull.head_sha, "Pickwick reply") for pull in pulls]
    assert sum(WAIT in said(pull) for pull in pulls) == 2
    for pull, check in zip(pulls, checks, strict=True):
        assert WAIT in (said(pull) or check.summary)
        assert check is None or check.conclusion == "neutral"

    await bot.settle(2 * HOUR)
    assert [pull.bot_comments[-1].body.startswith("**Picked onto") for pull in pulls] == [True] * 4
    checks = [repo.check(pull.head_sha, "Pickwick reply") for pull in pulls]
    assert {check.title for check in checks if check} == {"Answered in a comment"}


@pytest.mark.slow
async def test_every_kind_of_request_is_told_of_a_wait(bot, repo):
    unmerged = repo.open_pull("Later", files={"later.py": "1\n"}, labels=[NONE])
    cancelled, pull = merged(repo), repo.open_pull("Other", labels=[NONE])
    await bot.ask(unmerged, PICK)
    await bot.ask(cancelled, PICK)
    await bot.settle(2 * HOUR)
    bot.clock.skip(2 * HOUR)
    await use_up_the_hour(bot, repo)

    unmerged.merge()
    assert WAIT in await bot.ask(cancelled, "@bot cancel")
    assert WAIT in said(unmerged)
    assert WAIT in await bot.ask(pull, "@bot ci")
    assert WAIT in await bot.ask(pull, '@bot label "release notes: docs"')
    assert "an earlier command" in await bot.ask(pull, "@bot help")

    await bot.settle(2 * HOUR)
    assert said(unmerged).startswith("**Picked onto")
    assert [pick.state for pick in picks_of(repo)] == ["closed", "open"]
    assert (len(pull.labels), len(summaries(pull)), len(pull.bot_comments)) == (1, 1, 2)
    assert WAIT not in said(unmerged) + said(cancelled) + said(pull)


async def test_an_author_past_the_quota_is_told(bot, repo):
    await bot.restart(WRITES_PER_HOUR="40")
    pull = merged(repo, by="stranger", fork=True)
    await bot.ask(pull, "@bot help", by="stranger")
    await bot.ask(pull, "@bot help cancel", by="stranger")
    assert "2 commands an hour" in await bot.ask(pull, PICK, by="stranger")
    await bot.settle(HOUR)
    assert pull.bot_comments[-1].body.startswith("**Picked onto")
    assert len(pull.bot_comments) == 3


@pytest.mark.slow
async def test_checks_and_commands_cannot_starve_each_other(bot, gh, repo):
    issue, source = repo.open_issue("A question"), merged(repo)
    await bot.settle()
    for _ in range(80):
        issue.comment("@bot help")
    await bot.settle(5)
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.settle(5)
    assert len(issue.bot_comments) < 80
    assert repo.check(pull.head_sha, GATE).conclusion == "success"

    await bot.settle(300)
    await pass_time(bot, bot.clock.now() + 70)
    flood = [repo.open_pull(f"Spam {n}", by="stranger", draft=True) for n in range(65)]
    await bot.settle(5)
    source.comment(PICK)
    await bot.settle(5)
    assert not all(repo.check(each.head_sha, GATE) for each in flood)
    assert len(picks_of(repo)) == 1


@pytest.mark.parametrize("verified", [False, True])
@pytest.mark.parametrize(
    ("path", "containing"), [("/pulls$", ""), ("/comments$", "Link to landed")]
)
async def test_a_pick_goes_on_after_its_last_finished_step(
    bot, gh, repo, verified, path, containing
):
    repo.grant("ann", "write")
    configure(repo, f"picks: {{reviewers: [ann], verified: {verified}}}")
    open_tracker(repo)
    pull = merged(repo)
    await bot.settle()
    limit = {"headers": {"Retry-After": "30"}, "body": {"message": "secondary rate limit"}}
    fault = gh.fail("POST", path, 403, times=2, containing=containing, **limit)
    pull.comment(PICK)
    await bot.settle(300)
    (pick,) = picks_of(repo)
    assert (fault.hits, repo.check(pick.head_sha, FIDELITY).conclusion) == (2, "success")
    once = ["/pulls", f"/issues/{pick.number}", "/requested_reviewers"]
    once += ["/git/commits", "/git/refs"] if verified else ["git-receive-pack"]
    assert [len(writes(gh, each)) for each in once] == [1] * len(once)


@pytest.mark.slow
async def test_a_strangers_edits_take_a_tenth_of_the_writes(bot, gh, repo):
    await bot.restart(WRITES_PER_HOUR="100")
    tracker = open_tracker(repo)
    pull = repo.open_pull("First", base="release/1.0", by="stranger", fork=True, labels=[NONE])
    start = bot.clock.now()
    for index in range(25):
        pull.edit(title=f"Title {index}")
        await bot.settle(10)
        bot.clock.skip(start + (index + 1) * 140 - bot.clock.now())
    (board,) = tracker.bot_comments
    assert len(board.edits) <= 10
    await bot.settle(HOUR / 5)
    assert "Title 24" in board.body


@pytest.mark.slow
@pytest.mark.parametrize("later", [0, 3])
async def test_what_another_bot_adds_to_a_new_pick_stays(bot, gh, repo, later):
    """GitHub makes a payload after its event, and the PR may have changed again by then."""

    def made_later(deliveries):
        for each in deliveries:
            if pull := each.payload.get("pull_request"):
                pull["updated_at"] = timestamp(seconds(pull["updated_at"]) + later)
        return deliveries

    repo.grant("ann", "write")
    hold = gh.hold("PATCH", r"/issues/\d+$")
    merged(repo).comment(PICK)
    await hold.reached()
    (pick,) = picks_of(repo)
    pick.label("CLA Signed", by="cla[bot]")
    pick.assign("ann", by="assigner[bot]")
    gh.webhooks.hold()
    hold.release()
    await bot.settle()
    gh.webhooks.release(made_later)
    await bot.settle()
    assert (set(pick.labels), set(pick.assignees)) == ({NONE, "CLA Signed"}, {"ann", "maintainer"})
    await bot.ask(pick, '@bot unlabel "CLA Signed"')
    assert pick.labels == [NONE]


@pytest.mark.parametrize("role", ["triage", "write"])
async def test_a_pick_is_labelled_though_its_requester_cannot_be_assigned(bot, repo, role):
    configure(repo, f"picks: {{role: {role}}}")
    reply = await bot.ask(merged(repo, by="stranger", fork=True), PICK, by="stranger")
    (pick,) = picks_of(repo)
    assert (pick.labels, pick.assignees, "could not" in reply) == ([NONE], [], False)
