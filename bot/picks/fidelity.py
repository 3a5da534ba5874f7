"""Whether a PR to a release branch is the change that it says it is, and what its check says."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import assert_never

from msgspec.structs import replace

from bot.commands.words import quote
from bot.concurrency import both, each
from bot.config.picks import Picks
from bot.domain.checks import CHECKED, CheckedPull
from bot.domain.pick_pulls import claim_of
from bot.domain.picks import Pick
from bot.engine.fidelity import Checked, FidelityRequest, check_fidelity, conflicts_with
from bot.engine.results import BaseRewritten, Differs, NotOnTrunk, Same, Unresolved
from bot.git import limits, messages
from bot.git.commit import Commit, Span
from bot.git.errors import TooLarge
from bot.git.repo import Repo
from bot.github.checks import CheckResult, Conclusion
from bot.github.models import Pull
from bot.history import references
from bot.history.landing import Ambiguous, PullRequestInfo
from bot.history.references import Claim
from bot.history.sources import NoSuchBranch, Reverted
from bot.picks.description import stored
from bot.picks.own_pull import pick_behind
from bot.picks.planning import NoSuchPull, project_of, source_named
from bot.runtime.context import Context

MAX_NAMED_PULLS = 25


async def examine(ctx: Context, rules: Picks, pull: Pull) -> Checked | None:
    """None if it is too large to compare."""
    own, before = await both(pick_behind(ctx, pull), ctx.records.get(CHECKED, pull.number))
    async with ctx.git() as repo:
        if own:
            asked = own.as_picked
            names = [*asked.prerequisites, asked.commit or f"#{own.source}"]
            claim, built_on = Claim(), own.onto
        else:
            claim, built_on = claim_of(pull, ctx.me, ctx.repo.full_name), ""
            # The comparison meets the same limit, and says so if the text names a source.
            with suppress(TooLarge):
                claim = await _with_commits(claim, repo, pull, ctx.repo.full_name)
            names = [*(f"#{number}" for number in claim.numbers), *claim.commits]
        groups = [names, *([f"#{n}" for n in each] for each in (claim.mentioned, claim.reverts))]
        if sum("#" in name for group in groups for name in group) > MAX_NAMED_PULLS:
            return None
        sources, mentioned, reverts = [await _existing(ctx, group) for group in groups]
        if before and before.base == pull.base.ref and before.built_on:
            built_on = before.built_on
        request = FidelityRequest(
            head=pull.head.sha,
            title=pull.title,
            base_branch=pull.base.ref,
            project=await project_of(ctx, rules, pull.base.ref),
            sources=sources,
            mentioned=[*claim.earlier_commits, *mentioned],
            reverts=reverts,
            unmarked=own.unmarked if own else {},
            built_on=built_on,
        )
        try:
            return await check_fidelity(repo, request)
        except TooLarge:
            return None if sources or mentioned or reverts else Checked(None)


async def checked_pull(ctx: Context, rules: Picks, pull: Pull) -> CheckedPull:
    found = await examine(ctx, rules, pull)
    own, before = await both(pick_behind(ctx, pull), ctx.records.get(CHECKED, pull.number))
    checked = CheckedPull(pull.number, pull.head.sha, base=pull.base.ref)
    if found is None:
        conclusion: Conclusion = "failure" if own and own.is_draft else "neutral"
        verdict = _result(ctx, conclusion, "Too large to compare", "too_large")
        return replace(checked, verdict=verdict)
    verdict, carries = _in_words(ctx, found, pull, own), found.carries
    had_landed = own or (before and before.sha == checked.sha and before.carries)
    if had_landed and isinstance(found.fidelity, NotOnTrunk):
        carries = before.carries if before else ()
        if not isinstance(found.fidelity.cause, Ambiguous):
            verdict = _result(ctx, "failure", "Its source was removed", "source_gone")
    return replace(
        checked,
        verdict=verdict,
        built_on=found.built_on,
        carries=carries,
        watch=found.watch if found.fidelity else None,
        is_pick=found.fidelity is not None,
        is_base_rewritten=isinstance(found.fidelity, BaseRewritten),
        has_conflict=found.has_conflict,
        numbers=_numbers(found, own),
    )


def _numbers(found: Checked, own: Pick | None) -> tuple[int, ...]:
    if own:
        return own.source, *own.numbers
    sources = stored(found.fidelity.sources) if isinstance(found.fidelity, Same) else []
    numbers = dict.fromkeys(each.number for source in sources for each in source.on_trunk)
    return () if None in numbers else tuple(filter(None, numbers))


def as_planned(ctx: Context, pick: Pick | None, number: int, sha: str) -> CheckedPull | None:
    """A plan that was exact needs no second comparison, as long as nothing has moved."""
    if not pick or not pick.watch or sha not in pick.pushed[-1:]:
        return None
    verdict = _same(ctx, [source.commit for source in pick.sources])
    return CheckedPull(
        number,
        sha,
        verdict,
        pick.target,
        pick.onto,
        tuple(pick.commits),
        pick.watch,
        numbers=(pick.source, *pick.numbers),
    )


async def has_moved(ctx: Context, checked: CheckedPull) -> bool:
    """Whether its sources were undone, or its base no longer takes it. It makes no API call."""
    if not checked.watch or not checked.watch.changes or not checked.built_on:
        return True
    async with ctx.git() as repo:
        now = await checked.watch.again(repo, ctx.repo.full_name)
        base = now.tips.get(checked.base)
        if base is None or not await repo.is_ancestor(checked.built_on, base):
            return True
        has_conflict = await conflicts_with(repo, Span(checked.built_on, checked.sha), base)
    return now.differs_from(checked.watch) or has_conflict != checked.has_conflict


def not_a_pick(ctx: Context) -> CheckResult:
    return _result(ctx, "neutral", "Not a cherry-pick", "not_a_pick")


async def _with_commits(claim: Claim, repo: Repo, pull: Pull, repository: str) -> Claim:
    """What a hand-made PR names in its commits, beside its text."""
    base = await repo.tip(pull.base.ref) or pull.base.sha
    own = await repo.commits([pull.head.sha], [base], max_bytes=limits.PULL_COMMITS_BYTES)
    commits = [commit for commit in own if not commit.is_merge]
    origins = [ids for commit in commits if (ids := messages.origins(commit.message))]
    named = dict.fromkeys([*claim.commits, *(ids[-1] for ids in origins)])
    earlier = dict.fromkeys(sha for ids in origins for sha in ids if sha not in named)
    claim = dataclasses.replace(claim, commits=tuple(named), earlier_commits=tuple(earlier))
    if claim.numbers or claim.commits or claim.reverts:
        return claim
    numbers = dict.fromkeys(references.own_number(c.message, repository) for c in commits)
    return dataclasses.replace(claim, numbers=tuple(n for n in numbers if n and n != pull.number))


async def _existing(ctx: Context, names: Sequence[str]) -> list[PullRequestInfo | str]:
    found = await each(source_named(ctx, name) for name in names)
    return [source for source in found if not isinstance(source, NoSuchPull)]


def _in_words(ctx: Context, checked: Checked, pull: Pull, own: Pick | None) -> CheckResult:
    found = checked.fidelity
    match found:
        case None:
            return not_a_pick(ctx)
        case Same() | Differs() if own and own.alteration and pull.head.sha in own.pushed:
            difference = found.difference if isinstance(found, Differs) else ""
            values = {"altered": own.alteration, "commits": own.commits, "difference": difference}
            return _result(ctx, "neutral", "Altered to fit the branch", "altered", **values)
        case Same():
            return _same(ctx, [source.commit.id for source in found.sources], checked.passed_over)
        case Differs():
            return _result(ctx, "neutral", "Differs from its source", "differs", found=found)
        case Unresolved():
            unmarked = own.unmarked if own else {}
            lines = [f"acknowledge {quote(path)}" for path in found.paths if path in unmarked]
            title = "Has unresolved conflicts"
            return _result(ctx, "failure", title, "unresolved", paths=found.paths, lines=lines)
        case Reverted():
            return _result(ctx, "failure", "Its source was reverted", "reverted", found=found)
        case BaseRewritten():
            title = "Its base was rewritten"
            return _result(ctx, "failure", title, "base_rewritten", base=pull.base.ref)
        case NotOnTrunk() | NoSuchBranch():
            return _result(ctx, "neutral", "Its source was not found", "not_on_trunk")
    assert_never(found)


def _same(ctx: Context, commits: Sequence[str], reverts: Sequence[Commit] = ()) -> CheckResult:
    title = "The same change as its source"
    return _result(ctx, "success", title, "same", commits=commits, reverts=dict.fromkeys(reverts))


def _result(
    ctx: Context, conclusion: Conclusion, title: str, message: str, **values: object
) -> CheckResult:
    return CheckResult(conclusion, title, ctx.render(f"picks/fidelity:{message}", **values))
