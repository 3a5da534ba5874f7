"""Answer a pick's pending requests: link a PR, wait, refuse, or pick."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from msgspec import Struct

from bot.commands.pick_line import pick_command, with_category
from bot.commands.replies import REPLIES
from bot.concurrency import both
from bot.config.model import Config
from bot.domain.picks import PICKS, Pick, State
from bot.domain.requests import AGAIN, PendingRequest, Request, deciding
from bot.engine.results import BuildsOn, Clean, Conflict
from bot.git.errors import TooLarge
from bot.git.repo import Repo
from bot.github.lag import LAG_SECONDS
from bot.github.models import Pull, seconds
from bot.history.branch import Present
from bot.history.landing import NotLanded
from bot.history.sources import NoSuchBranch
from bot.jobs.model import Permanent, RetryAfter
from bot.picks import own_pull
from bot.picks.admission import phase_refusal, rejection
from bot.picks.announce import announce, announcing_writes
from bot.picks.check import check_pull
from bot.picks.description import Publication, numbers_of, stored
from bot.picks.outcomes import Outcome, outcome_of
from bot.picks.own_pull import Record
from bot.picks.planning import PlanOrMissing, plan
from bot.picks.publish import publish, publishing_writes
from bot.picks.retry import watch_conflict
from bot.picks.solutions import request_for, reuse_of
from bot.store.records import Kind
from bot.tracker.issues import Tracker, next_of, release_branches

MAX_STACK_HEIGHT = 50
# GitHub works out whether a PR can merge only once someone asks.
_MERGEABLE_PAUSES = (0.5, 1, 2)


class Stacked(Struct, frozen=True):
    source: int
    target: str


# Requests for PRs merged into another PR's branch. No event of their own tells when they land.
STACKED = Kind("pick-stacked", Stacked)


@dataclass
class Attempt:
    record: Record
    config: Config
    source: Pull
    # The target's open trackers.
    trackers: list[Tracker]
    requests: list[PendingRequest]
    _next: list[Tracker | None] = field(default_factory=list)

    async def tracker(self) -> Tracker | None:
        """That of the target's next release. It can take a request, so it is read beside others."""
        if not self._next:
            self._next.append(
                await next_of(self.record.ctx, self.record.pick.target, self.trackers)
            )
        return self._next[0]

    @property
    def asked(self) -> PendingRequest:
        return deciding(self.requests)

    async def outcome(self, pull: Pull | None) -> Outcome:
        ctx, pick, source = self.record.ctx, self.record.pick, self.source
        if pull and pick.opening:
            return await self._opened(pull)
        if rejected := await rejection(ctx, pick.source, (), pick.target, self._users()):
            await own_pull.take_off_label(ctx, source, pick.target)
            return rejected
        if source.closed_at and not ctx.services.was_running_at(source.closed_at):
            # A pick that holds it, or that it builds on, can be older than the database.
            await own_pull.restore_open(ctx, pick.target)
        stale = pull if pull and pull.is_open else None
        if stale and not await self._may_replace(stale):
            if self.asked.request.allow_reverted:
                await self._keep(stale)
            return await self._existing(stale)
        if not stale and (carried := await self._carried(lambda p: pick.source in p.numbers)):
            return carried
        if not self.config.picks.is_release_branch(pick.target):
            return self._say("failed", "no_longer_a_target")
        if self.source.is_open and not self.asked.request.commit:
            return await self._wait_for_merge()
        return await self._pick(stale)

    async def _pick(self, stale: Pull | None) -> Outcome:
        record, ctx, asked, rules = self.record, self.record.ctx, self.asked, self.config.picks
        pick = record.pick
        # When a person asked: the bot's own repeat does not renew an exception.
        at = pick.requested_at if asked.is_again else asked.at
        if self._is_stacked:
            # Before the look, so that no push to the trunk can slip between the two.
            await ctx.records.put(STACKED, pick.key, Stacked(pick.source, pick.target))
        async with ctx.git() as repo:
            phase = phase_refusal(
                ctx, self.source, pick.target, asked.request, self._users(), self.trackers, at
            )
            found, (refusal, tracker) = await both(
                plan(ctx, repo, rules, self.source, pick.target, asked.request, asked.at),
                both(phase, self.tracker()),
            )
            if isinstance(found, Conflict):
                await watch_conflict(ctx, repo, pick, found)
                is_news = pick.is_outdated or found.declined
                if stale and pick.is_unfinished and not is_news:
                    return await self._existing(stale)
            if not stale and not pick.opening and isinstance(found, Clean | Conflict):
                # The same change may have been asked for on its original, or on a pick of it.
                commits = {each.commit for s in stored(found.sources) for each in s.on_trunk}
                if carried := await self._carried(lambda other: commits <= set(other.commits)):
                    return carried
            pull = None
            change = None if refusal else await self._change(repo, found)
            if change:
                carried_numbers = numbers_of(change.sources)
                refusal = await rejection(
                    ctx, pick.source, carried_numbers, pick.target, self._users()
                )
            if change and not refusal:
                writes = publishing_writes(rules, change) + announcing_writes(rules, tracker)
                await ctx.limiter.reserve(writes + bool(stale))
                if stale:
                    await own_pull.close(record, stale)
                    await record.apply(Pick.pull_became, "closed")
                pull = await publish(record, repo, rules, self.source, asked, change)
            elif pick.opening:
                await own_pull.discard_unopened(record, repo)
        if pull:
            is_new = record.pick.opening
            return await (self._opened(pull, found) if is_new else self._existing(pull))
        if found == NotLanded(pick.source) and (waiting := await self._wait_for_landing()):
            return waiting
        if isinstance(found, Conflict) and reuse_of(found) and not refusal:
            await record.apply(Pick.offered_reuse)
        needs_a_pull = isinstance(found, Clean | Conflict)
        outcome = (needs_a_pull and refusal) or await self._without_pull(found)
        note = ctx.render("picks/outcomes:still_open", pull=stale) if stale else ""
        return replace(outcome, text=f"{outcome.text}\n\n{note}".strip())

    async def _change(self, repo: Repo, found: PlanOrMissing) -> Publication | None:
        ctx, rules, asked = self.record.ctx, self.config.picks, self.asked
        if rules.on_conflict != "draft" or not isinstance(found, Conflict):
            return Publication.of(found)
        if found.draft_head or found.declined:
            # The requester has chosen a way already.
            return Publication.of(found)
        chosen = await request_for(ctx, found, asked.request)
        target = self.record.pick.target
        found = await plan(ctx, repo, rules, self.source, target, chosen, asked.at, solve=False)
        return Publication.of(found, chosen)

    async def _keep(self, pull: Pull) -> None:
        """A plan stores the decision, by which the open PR is then checked."""
        ctx, target, asked = self.record.ctx, self.record.pick.target, self.asked
        async with ctx.git() as repo:
            rules = self.config.picks
            await plan(ctx, repo, rules, self.source, target, asked.request, asked.at, solve=False)
        await ctx.enqueue(check_pull.task(sha=pull.head.sha, number=pull.number))

    @property
    def _is_stacked(self) -> bool:
        return bool(self.source.merged_at) and not self._is_lasting(self.source.base.ref)

    def _is_lasting(self, branch: str) -> bool:
        return branch == self.config.trunk or self.config.picks.is_release_branch(branch)

    async def _wait_for_landing(self) -> Outcome | None:
        ctx, merged_at = self.record.ctx, self.source.merged_at
        if self._is_stacked:
            base, trunk = self.source.base.ref, self.config.trunk
            if await self._can_land(base):
                return self._say("waiting", "waiting_for_stack", base=base, trunk=trunk)
            again = pick_command(self._to_repeat(), self.record.pick.target)
            return self._say("closed", "stack_gone", base=base, trunk=trunk, again=again)
        if merged_at and ctx.now() - seconds(merged_at) < LAG_SECONDS:
            raise RetryAfter(2, "git does not show the merge yet")
        return None

    async def _can_land(self, base: str) -> bool:
        """While a branch holds it: its base, or one that this was merged into before it went."""
        ctx = self.record.ctx
        for _ in range(MAX_STACK_HEIGHT):
            async with ctx.git() as repo:
                if await repo.tip(base):
                    return True
            head = f"{ctx.repo.owner}:{base}"
            pulls = await ctx.github.all("pulls{?head,state}", Pull, head=head, state="all")
            if not (merged := next((pull for pull in pulls if pull.merged_at), None)):
                return False
            if self._is_lasting(base := merged.base.ref):
                # Git may not show that merge yet.
                if ctx.now() - seconds(merged.merged_at) < LAG_SECONDS:
                    raise RetryAfter(5, "git does not show the merge yet")
                return False
        return True

    async def _wait_for_merge(self) -> Outcome:
        target, rules = self.record.pick.target, self.config.picks
        async with self.record.ctx.git() as repo:
            if await repo.tip(target):
                forecast = await self._forecast(repo) if rules.require_decision else {}
                return self._say("waiting", "waiting", **forecast)
            branches = tuple(await release_branches(repo, self.config))
        return await self._without_pull(NoSuchBranch(target, branches))

    async def _forecast(self, repo: Repo) -> dict[str, object]:
        ctx, target, rules = self.record.ctx, self.record.pick.target, self.config.picks
        request, found = self.asked.request, None
        # The request must go on waiting, whatever is wrong with the PR as it is now.
        with suppress(Permanent, TooLarge):
            found = await plan(
                ctx, repo, rules, self.source, target, request, 0, dry_run=True, solve=False
            )
        match found:
            case Clean():
                return {"forecast": "inexact" if found.mismatch or found.altered else "clean"}
            case Conflict():
                return {"forecast": "conflict", "paths": [each.path for each in found.paths]}
            case Present():
                return {"forecast": "present"}
        return {"forecast": "builds on" if isinstance(found, BuildsOn) else "unknown"}

    async def _may_replace(self, pull: Pull) -> bool:
        # It closes the PR, so it is not for an author who could not cancel that.
        may_cancel = self.asked.request.trusted or self.record.pick.requesters == self._users()
        if not (may_cancel or self.asked.is_again):
            return False
        for pause in _MERGEABLE_PAUSES:
            if pull.mergeable is None and own_pull.is_untouched(self.record, pull):
                await asyncio.sleep(pause)
                pull = await self.record.ctx.pull(pull.number)
        pick = self.record.pick
        is_draft = pick.is_draft or bool(pick.chosen and pull.draft)
        is_stuck = is_draft or pick.is_outdated or pull.mergeable is False
        return is_stuck and own_pull.is_untouched(self.record, pull)

    async def _carried(self, holds_it: Callable[[Pick], bool]) -> Outcome | None:
        """An open pick of another PR may have this change."""
        ctx, pick = self.record.ctx, self.record.pick
        for other in await ctx.records.all(PICKS, bucket=pick.target):
            if other.key != pick.key and other.state == "open" and other.pull and holds_it(other):
                pull = await ctx.pull(other.pull)
                if pull.is_open:
                    waiting = self._say("waiting", "carried", pull=pull)
                    return replace(waiting, waits_for=(other.source,))
        return None

    async def _opened(self, pull: Pull, found: PlanOrMissing | None = None) -> Outcome:
        ctx, pick = self.record.ctx, self.record.pick
        partly = found.partly if isinstance(found, Clean | Conflict) else None
        tracker = await self.tracker()
        return await announce(ctx, self.config, pick, self.source, pull, tracker, partly)

    async def _existing(self, pull: Pull) -> Outcome:
        if is_asked_here := await self._is_asked_in(self.record.pick.opened_for):
            await self.record.apply(Pick.confirmed, self.asked.request)
        pick, request = self.record.pick, self.asked.request
        if is_asked_here and pick.request == request:
            # It was opened for this very request, and the database was lost before the reply.
            return await self._opened(pull)
        wanted, held = request.contents, pick.as_picked.contents
        return self._say(
            "open",
            "already_open",
            pull=pull,
            touched=not own_pull.is_untouched(self.record, pull),
            differs=any(wanted) and wanted != held,
        )

    async def _is_asked_in(self, reply: str) -> bool:
        """Whether `reply`, for which a PR was opened, answers the request that is running now.

        When the bot tries a request again, it makes a new reply. So an earlier try of the same
        request counts too, if its reply was lost with the database.
        """
        own = self.asked.reply_to.reply
        is_repeat = self.asked.is_again and reply.startswith(own.partition(AGAIN)[0] + AGAIN)
        return reply == own or (is_repeat and not await self.record.ctx.records.get(REPLIES, reply))

    async def _without_pull(self, found: PlanOrMissing) -> Outcome:
        ctx, target = self.record.ctx, self.record.pick.target
        return await outcome_of(ctx, found, self.source, target, self._to_repeat(), self._users())

    def _say(self, state: State, message: str, **values: object) -> Outcome:
        pick = self.record.pick
        about = {"source": pick.source, "target": pick.target, "users": self._users()}
        return Outcome(
            state, self.record.ctx.render(f"picks/outcomes:{message}", **about, **values)
        )

    def _to_repeat(self) -> Request:
        return with_category(self.asked.request, self.config.picks)

    def _users(self) -> list[str]:
        return list(dict.fromkeys(each.request.user for each in self.requests))
