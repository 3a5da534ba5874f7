"""Keep the fidelity check true on every PR to a release branch, and in its merge queue."""

from collections.abc import Sequence
from typing import assert_never

from msgspec import Struct

from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.words import quote, sentence
from bot.concurrency import both, each
from bot.config.picks import Picks
from bot.domain.picks import PICKS, Pick, named_sources, recover
from bot.domain.tasks import Task, sweep_fidelity
from bot.engine.fidelity import check_fidelity
from bot.git import limits, messages
from bot.git.errors import TooLarge
from bot.git.repo import Repo
from bot.github.checks import CheckResult, Conclusion
from bot.github.events import Event
from bot.github.models import Pull
from bot.github.pulls import disable_auto_merge
from bot.history.results import (
    Differs,
    Fidelity,
    NoSuchBranch,
    NotOnTrunk,
    Reverted,
    Same,
    Unresolved,
)
from bot.jobs.model import Lane
from bot.picks.own_pull import Record, pick_behind
from bot.picks.planning import NoSuchPull, rules_or_defaults, source_named
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router
from bot.store.records import Kind

NOT_A_PICK = "Not a cherry-pick"
MAX_NAMED_PULLS = 25

router = Router()

CHECK_NAME = "Cherry-pick fidelity"
_WORST_FIRST = ("failure", "neutral", "success")


def same(ctx: Context, commits: Sequence[str]) -> CheckResult:
    return _verdict(ctx, "success", "The same change as its source", "same", commits=commits)


async def fidelity_of(ctx: Context, rules: Picks, pull: Pull) -> CheckResult:
    unmarked: dict[str, str | None] = {}
    async with ctx.git() as repo:
        if own := await pick_behind(ctx, pull):
            unmarked = own.unmarked
            names = [*own.request.prerequisites, own.request.commit or f"#{own.source}"]
        else:
            names = await _claims(ctx, repo, pull)
        if len(names) > limits.COMMITS_PER_PICK or sum("#" in n for n in names) > MAX_NAMED_PULLS:
            return _verdict(ctx, "neutral", "Too large to compare", "too_large")
        named = await each(source_named(ctx, name) for name in names)
        sources = [source for source in named if not isinstance(source, NoSuchPull)]
        if not sources:
            return _verdict(ctx, "neutral", NOT_A_PICK, "not_a_pick")
        trunk = await ctx.trunk()
        try:
            found = await check_fidelity(
                repo,
                pull.head.sha,
                pull.base.ref,
                trunk,
                sources,
                unmarked,
                rules.is_release_branch,
            )
        except TooLarge:
            conclusion: Conclusion = "failure" if own and own.is_draft else "neutral"
            return _verdict(ctx, conclusion, "Too large to compare", "too_large")
    return _in_words(ctx, found, unmarked)


async def _claims(ctx: Context, repo: Repo, pull: Pull) -> list[str]:
    """The sources that a hand-made PR names, in its text or its commits."""
    named = named_sources(pull, ctx.repo.full_name)
    base = await repo.tip(pull.base.ref) or pull.base.sha
    commits = await repo.commits([pull.head.sha], [base])
    origins = [ids[-1] for commit in commits if (ids := messages.origins(commit.message))]
    names = [*(f"#{number}" for number in named.numbers), *named.commits, *origins]
    subjects = (commit.number for commit in commits if len(commit.parents) == 1)
    return list(dict.fromkeys(names or (f"#{n}" for n in subjects if n and n != pull.number)))


def _in_words(ctx: Context, found: Fidelity, unmarked: dict[str, str | None]) -> CheckResult:
    match found:
        case Same():
            return same(ctx, [source.commit.id for source in found.sources])
        case Differs():
            return _verdict(ctx, "neutral", "Differs from its source", "differs", found=found)
        case Unresolved():
            lines = [f"acknowledge {quote(path)}" for path in found.paths if path in unmarked]
            title = "Has unresolved conflicts"
            return _verdict(ctx, "failure", title, "unresolved", paths=found.paths, lines=lines)
        case Reverted():
            return _verdict(ctx, "failure", "Its source was reverted", "reverted", found=found)
        case NotOnTrunk() | NoSuchBranch():
            return _verdict(ctx, "neutral", "Its source was not found", "not_on_trunk")
    assert_never(found)


def _verdict(
    ctx: Context, conclusion: Conclusion, title: str, message: str, **values: object
) -> CheckResult:
    return CheckResult(conclusion, title, ctx.render(f"picks/fidelity:{message}", **values))


class CheckedPull(Struct, frozen=True):
    """An open PR to a release branch."""

    number: int
    sha: str
    verdict: CheckResult | None = None


CHECKED = Kind("fidelity", CheckedPull, bucket=lambda judged: judged.sha, keep_days=400)
_LAST_REVERT = Kind("last-revert", float)


@router.on("pull_request", "opened", "reopened", "synchronize", "edited", "closed")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull = event.pull_request
    # Our own new PR is judged at the word of the job that opened it.
    if pull is None or (event.action == "opened" and ctx.is_me(pull.user)):
        return []
    if event.action == "closed":
        judged = await ctx.records.get(CHECKED, pull.number)
        return [forget_pull.task(sha=judged.sha, number=pull.number)] if judged else []
    if not pull.is_open or not await ctx.may_be_release_branch(pull.base.ref):
        return []
    return [check_pull.task(sha=pull.head.sha, number=pull.number)]


@router.on("merge_group", "checks_requested")
async def on_merge_group(event: Event, ctx: RouteContext) -> list[Task]:
    group = event.merge_group
    if group is None or group.base_ref == f"refs/heads/{await ctx.trunk()}":
        return []
    return [check_queued.task(sha=group.head_sha, number=group.number)]


@router.on("check_run", "rerequested")
async def on_rerun(event: Event, ctx: RouteContext) -> list[Task]:
    run = event.check_run
    if run is None or run.name != CHECK_NAME or not run.number:
        return []
    return [check_pull.task(sha=run.head_sha, number=run.number, rerun=True)]


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    if not await ctx.may_be_trunk(event.pushed_branch):
        return []
    texts = [commit.message for commit in event.commits]
    if any(messages.revert_claim(text) or messages.relanded_title(text) for text in texts):
        return [check_again.task()]
    return []


@router.job("fidelity.judge", key="fidelity:{sha}", lane=Lane.GIT)
async def check_pull(
    ctx: Context, *, sha: str, number: int, fresh: str = "", rerun: bool = False
) -> None:
    """`fresh` is the key of a pick that was planned a moment ago."""
    before = await ctx.records.get(CHECKED, number)
    if fresh:
        # Before the look at the last revert: one that comes later then finds this PR.
        await ctx.records.change(CHECKED, number, lambda known: known or CheckedPull(number, sha))
        if verdict := await _exact(ctx, fresh, sha):
            return await _report(ctx, CheckedPull(number, sha, verdict), rerun=False)
    rules, pull = await both(rules_or_defaults(ctx), ctx.pull(number))
    if not pull.is_open or not (rules.is_release_branch(pull.base.ref) or ctx.me.is_me(pull.user)):
        return await ctx.records.put(CHECKED, number, None)
    if pull.head.sha != sha:
        return await ctx.enqueue(check_pull.task(sha=pull.head.sha, number=number))
    await ctx.records.change(CHECKED, number, lambda known: known or CheckedPull(number, sha))
    now = CheckedPull(number, sha, await fidelity_of(ctx, rules, pull))
    is_doubtful = now.verdict and now.verdict.conclusion != "success"
    is_pick = now.verdict and now.verdict.title != NOT_A_PICK
    # First, because a neutral result passes a required check. One that was turned on for this
    # very verdict is a person's decision.
    if pull.auto_merge and is_doubtful and is_pick and (fresh or now != before):
        await disable_auto_merge(ctx.github, pull)
    await _report(ctx, now, rerun=rerun)


@router.job("fidelity.judge_queued", key="fidelity:{sha}", lane=Lane.GIT)
async def check_queued(ctx: Context, *, sha: str, number: int | None) -> None:
    rules = await rules_or_defaults(ctx)
    pull = await ctx.pull(number) if number else None
    if pull is None:
        verdict = CheckResult("neutral", NOT_A_PICK, ctx.render("picks/fidelity:not_a_pick"))
    elif rules.is_release_branch(pull.base.ref):
        verdict = await fidelity_of(ctx, rules, pull)
    else:
        return
    await ctx.checks.report(sha, CHECK_NAME, verdict, number=number or 0)


@router.job("fidelity.rejudge_all", key="fidelity-all")
async def check_again(ctx: Context) -> None:
    """Something was reverted on the trunk, or has landed again."""
    await ctx.records.put(_LAST_REVERT, "", ctx.now())
    await ctx.enqueue(
        *(
            check_pull.task(sha=judged.sha, number=judged.number)
            for judged in await ctx.records.all(CHECKED)
            if judged.verdict is None or judged.verdict.title != NOT_A_PICK
        )
    )


@router.job(sweep_fidelity, key="fidelity-all", lane=Lane.BACKGROUND)
async def sweep_pulls(ctx: Context) -> None:
    """Judge the PRs that were open before the App came, or before their base was a release."""
    rules = await rules_or_defaults(ctx)
    judged = {(each.number, each.sha) for each in await ctx.records.all(CHECKED) if each.verdict}
    await ctx.enqueue(
        *(
            check_pull.task(sha=pull.head.sha, number=pull.number)
            for pull in await ctx.github.all("pulls{?state}", Pull, state="open")
            if rules.is_release_branch(pull.base.ref) and (pull.number, pull.head.sha) not in judged
        )
    )


@router.job("fidelity.forget", key="fidelity:{sha}", silent=True)
async def forget_pull(ctx: Context, *, sha: str, number: int) -> None:
    sharers = await ctx.records.all(CHECKED, bucket=sha)
    # Events come in any order, so it may be open again.
    if not (await ctx.pull(number)).is_open:
        await ctx.records.put(CHECKED, number, None)
        await ctx.enqueue(
            *(check_pull.task(sha=sha, number=s.number) for s in sharers if s.number != number)
        )


async def passes(ctx: Context, rules: Picks, pick: Pick, pull: Pull) -> bool:
    if pick.is_draft:
        return False
    verdict = await _exact(ctx, pick.key, pull.head.sha) or await fidelity_of(ctx, rules, pull)
    return verdict.conclusion == "success"


async def _exact(ctx: Context, key: str, sha: str) -> CheckResult | None:
    """A clean plan is its source's change by construction, until something is reverted."""
    pick, reverted_at = await both(ctx.records.get(PICKS, key), ctx.records.get(_LAST_REVERT, ""))
    if pick and sha in pick.pushed and not pick.is_draft and pick.planned_at > (reverted_at or 0):
        return same(ctx, [source.commit for source in pick.sources])
    return None


async def _report(ctx: Context, judged: CheckedPull, *, rerun: bool) -> None:
    """A check belongs to the commit, so of PRs that share one, the worst verdict shows."""
    sharers = await ctx.records.all(CHECKED, bucket=judged.sha)
    verdicts = [s.verdict for s in sharers if s.number != judged.number] + [judged.verdict]
    worst = min(filter(None, verdicts), key=lambda verdict: _WORST_FIRST.index(verdict.conclusion))
    await ctx.checks.report(judged.sha, CHECK_NAME, worst, number=judged.number, rerun=rerun)
    await ctx.records.put(CHECKED, judged.number, judged)


async def _acknowledge(call: CommandContext) -> None:
    ctx = call.ctx
    pull = await ctx.pull(call.number)
    own, marked = await pick_behind(ctx, pull), recover(pull, ctx.me)
    # The marker still has those that were acknowledged before, which makes a repeat harmless.
    conflicted = [path for pick in (marked, own) if pick for path in pick.unmarked]
    whole = sentence(call.line.operands)
    paths = [whole] if whole in conflicted else [word.text for word in call.line.operands]
    if not own or not paths or not set(conflicted) >= set(paths):
        lines = [f"acknowledge {quote(path)}" for path in dict.fromkeys(conflicted)]
        unknown = [path for path in paths if path not in conflicted]
        return call.explain("picks/refusals:nothing_to_acknowledge", unknown=unknown, lines=lines)
    await Record(ctx, own).apply(Pick.acknowledged, pull.number, paths)
    await ctx.enqueue(check_pull.task(sha=pull.head.sha, number=pull.number))
    call.done("picks/replies:acknowledged", quiet=True, paths=paths)


ACKNOWLEDGE = Command(
    "acknowledge",
    "On a draft pick, accept a binary or modify/delete conflict as it stands.",
    _acknowledge,
    who=lambda _: "Write access or more",
    role="write",
    where="pull",
    aliases=("ack",),
    operands="PATH…",
)
