"""One event's work. Routes decide from records, so this first restores those that it can touch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from bot.action.state import Hindrance, State, Stopped
from bot.commands import reconcile
from bot.concurrency import both, each
from bot.config import templates
from bot.config.model import Config
from bot.domain.checks import CHECKED
from bot.domain.pick_pulls import claim_of, pull_address
from bot.domain.picks import PICKS, Pick
from bot.domain.suggestions import LANDED
from bot.domain.tags import is_final
from bot.domain.tasks import (
    FULL_CHECKS,
    Task,
    reconcile_thread,
    review_release,
    sweep_fidelity,
    sweep_releases,
    sweep_reverts,
)
from bot.git.commit import Span
from bot.git.repo import Repo
from bot.github import markers
from bot.github.changes import changed_comments, changed_pulls
from bot.github.events import Event, WorkflowRun
from bot.github.models import Comment, Pull, seconds, timestamp
from bot.github.pulls import BATCH, PullLookup
from bot.history import references
from bot.history.causes import causes
from bot.history.watch import paths_of
from bot.jobs.model import Spec
from bot.picks.attempt import STACKED
from bot.picks.check import check_pull
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import REACH_SECONDS, listen_from
from bot.runtime.sweep import FIRST_LOOK, OVERLAP_SECONDS, event_for_move
from bot.runtime.wiring import COMMANDS, Runtime
from bot.store.tables import jobs
from bot.tracker.refresh import recall_boards

SWEEPS = ("schedule", "workflow_dispatch")
# A sweep that runs out of time or of calls has still finished its earlier batches.
SWEEP_BATCH = 20
# For a thread that waits for a valid config. No branch can have this name.
_ANY_TARGET = "-"
# They tell of all a release's requests and open PRs.
_REPORTS = [each for each in COMMANDS if each.name in ("audit", "candidates", "dismiss", "status")]


class OutOfTime(Exception):
    """A job is due only after the deadline."""


@dataclass
class Work:
    runtime: Runtime
    ctx: Context
    config: Config
    state: State
    deadline: float
    _swept: float = 0
    _tags: str = ""
    _knows_pulls: bool = False
    _knows_releases: bool = False
    _recalled: set[Stopped] = field(default_factory=set)

    async def do(self, name: str, event: Event, delivery: str) -> None:
        await self._listen(event)
        if name in SWEEPS:
            await self._sweep(everything=name == "workflow_dispatch")
        elif event.workflow_run:
            await self._look_at(await self._pulls_of(event.workflow_run))
        elif name == "push":
            await self._push(event, delivery)
        else:
            group = event.merge_group
            if group and group.number and group.base_ref != f"refs/heads/{self.config.trunk}":
                await self._check([await self.ctx.pull(group.number)])
            await self._prepare_for(filter(None, [event.comment or event.review]))
            await self.runtime.take(name, event, delivery)
        await self._run()
        await self._follow_reviews()
        if any(landed.causes for landed in await self.ctx.records.all(LANDED)):
            # A PR that has just landed says that it mends another, which a release may have.
            await self._run(sweep_reverts.task(reverts=[]))
        # A pick or a PR that has ended may be what another request waits for.
        targets = {pick.target for pick in await self.ctx.records.all(PICKS)}
        await self._recall("waiting", targets | set(_bases(event.pull_request)))

    async def save(self, *, is_finished: bool) -> None:
        """What the next run must know. One that did not finish takes nothing off the list."""
        records, state = self.ctx.records, self.state
        picks, held = await both(records.all(PICKS), records.by_key(reconcile.HELD))
        stacked = await records.by_key(STACKED)
        # Those that only a board or a PR has told of were not looked at.
        picks = [pick for pick in picks if pick.heard_at]
        now = [Stopped("waiting", int(number), _ANY_TARGET) for number in held]
        for pick in picks:
            if hindrance := self._hindrance(pick, is_stacked=pick.key in stacked):
                now.append(Stopped(hindrance, pick.source, pick.target))
        read = {(pick.source, pick.target) for pick in picks}
        before = [
            each.name
            for each in state.stopped("waiting", "conflict", "refused")
            if is_finished and str(each.source) not in held
            if each in self._recalled or (each.source, each.target) in read
        ]
        await state.replace(before, [each.name for each in now])
        if is_finished and self._tags:
            await state.replace([n for n in state.names if n.startswith("tags/")], [self._tags])
        if self._swept > state.time("swept"):
            await state.set_time("swept", self._swept)

    def _hindrance(self, pick: Pick, *, is_stacked: bool) -> str:
        """Nothing for one that waits for its own PR, or has a PR: events and lists find those."""
        if pick.is_awaited:
            return "waiting" if pick.waits_for or is_stacked else ""
        is_recent = pick.heard_at > self.ctx.now() - REACH_SECONDS
        is_listed = pick.may_retry and is_recent and pick.state in ("conflict", "refused")
        return pick.state if is_listed else ""

    async def _listen(self, event: Event) -> None:
        if not self.state.time("since"):
            subject = event.comment or event.pull_request or event.issue or event.workflow_run
            at = seconds(subject.updated_at if subject else None) or self.ctx.now()
            await self.state.set_time("since", min(at, self.ctx.now()) - OVERLAP_SECONDS)
        await listen_from(self.ctx.records, self.state.time("since"))

    async def _run(self, *tasks: Task) -> None:
        await self.ctx.enqueue(*tasks)
        if not await self.runtime.finish(self.deadline - self.ctx.now()):
            raise OutOfTime

    async def _sweep(self, *, everything: bool) -> None:
        ctx, router = self.ctx, self.ctx.services.router
        since = self.state.time("swept") or self.state.time("since")
        until, start = ctx.now() - OVERLAP_SECONDS, timestamp(since)
        changed: list[Comment | Pull] = []
        async for comments in changed_comments(ctx.github, start):
            changed += comments
        async for pulls in changed_pulls(ctx.github, start, first_look=FIRST_LOOK):
            changed += pulls
        changed.sort(key=lambda one: one.updated_at or "")
        for first in range(0, len(changed), SWEEP_BATCH):
            batch = changed[first : first + SWEEP_BATCH]
            comments = [one for one in batch if isinstance(one, Comment)]
            await self._prepare_for(comments)
            await self._run(
                *await router.on_swept_comments.run(ctx, comments),
                *await self._tasks_for([one for one in batch if isinstance(one, Pull)]),
            )
            self._swept = min(seconds(batch[-1].updated_at), until)
        await self._check_releases()
        await self._follow_tags()
        await self._recall("waiting")
        moved = None if everything else await self._moved_since(since)
        await self._recall("conflict", moved)
        await self._recall("refused", moved)
        self._swept = until
        await self._run(*(FULL_CHECKS if everything else ()))

    async def _follow_tags(self) -> None:
        """A tag that a workflow pushes starts no run."""
        async with self.ctx.git() as repo:
            finals = sorted(each for each in (await repo.tags()).items() if is_final(each[0]))
        if finals and (name := f"tags/{markers.digest(str(finals))}") not in self.state.names:
            await self._run(sweep_releases.task())
            self._tags = name

    async def _moved_since(self, since: float) -> list[str]:
        """A release branch that lacks the workflow tells of no push."""
        targets = {one.target for one in self.state.stopped("conflict", "refused")}
        if not targets:
            return []
        async with self.ctx.git() as repo:
            tips = await repo.tips(*targets)
            at = {name: (await repo.commit(tip)).committed_at for name, tip in tips.items()}
        return [name for name in targets if name not in at or at[name].timestamp() >= since]

    async def _prepare_for(self, comments: Iterable[Comment]) -> None:
        for comment in comments:
            if not comment.author.is_bot and await reconcile.typed_in(
                self.ctx, comment.body, _REPORTS
            ):
                await self._check_open_pulls()
                await self._run(recall_boards.task())

    async def _check_open_pulls(self) -> None:
        """Those to release branches, once."""
        if not self._knows_pulls:
            self._knows_pulls = True
            await self._run(sweep_fidelity.task())

    async def _check_releases(self) -> None:
        """Every open PR to a release branch, every board, and what the trunk has undone."""
        if self._knows_releases:
            return
        self._knows_releases = True
        await self._check_open_pulls()
        boards = await self.ctx.services.router.on_sweep.run(self.ctx, 0)
        await self._run(*boards, sweep_reverts.task(reverts=[]))

    async def _tasks_for(self, pulls: list[Pull]) -> list[Task]:
        """Only its thread tells whether a PR has a request that waits."""
        if not pulls:
            return []
        tasks = await self.ctx.services.router.on_swept_pulls.run(self.ctx, pulls)
        return [*tasks, *(reconcile_thread.task(number=pull.number) for pull in pulls)]

    async def _pulls_of(self, run: WorkflowRun) -> list[Pull]:
        """For a fork, GitHub names no PR. The run was the fork's own, so it only says where."""
        if run.head_repository is None or not run.head_branch:
            return []
        head = f"{run.head_repository.full_name.partition('/')[0]}:{run.head_branch}"
        pulls = await self.ctx.github.all("pulls{?head,state}", Pull, head=head, state="all")
        return [pull for pull in pulls if pull.is_open or pull.head.sha == run.head_sha]

    async def _look_at(self, pulls: list[Pull]) -> None:
        """For PRs whose own event could not write, so what has changed is not known."""
        route, tasks = RouteContext(self.ctx.services, self.ctx.repo), []
        for pull in pulls:
            event = Event("synchronize" if pull.is_open else "closed", pull_request=pull)
            tasks += await self.ctx.services.router.route("pull_request", event, route)
        await self._run(*tasks, *await self._tasks_for(pulls))
        await self._recall("waiting", _bases(*pulls))

    async def _push(self, sent: Event, delivery: str) -> None:
        ctx, branch, config = self.ctx, sent.pushed_branch, self.config
        old, new = (sha if sha.strip("0") else None for sha in (sent.before, sent.after))
        async with ctx.git() as repo:
            # In a workflow's event, commits list no paths.
            _, event = await event_for_move(repo, sent.ref, old, new)
            touched = await _touched_picks(repo, event, config) if branch == config.trunk else []
        if config.picks.is_release_branch(branch):
            # First, so that no request is tried again for which a person has opened a PR.
            await self._check(await self._open_pulls(base=branch))
        await self.runtime.take(
            "push", msgspec.structs.replace(event, repository=sent.repository), delivery
        )
        if not branch:
            await self._run(*await ctx.services.router.on_sweep.run(ctx, 0))
            # A release's last tag ends its phase.
            return await self._recall("refused")
        await self._look_at(await self._merged_from_forks(event))
        if branch != config.trunk:
            await self._recall("waiting", [branch])
            return await self._recall("conflict", [branch])
        messages = (commit.message for commit in event.commits)
        if event.pushed_paths is None or any(map(references.speaks_of_reverts, messages)):
            await self._check_releases()
        elif any(causes(commit.message, ctx.repo.full_name) for commit in event.commits):
            await self._run(sweep_reverts.task(reverts=[]))
        for head in touched:
            await self._check(await self._open_pulls(head=f"{ctx.repo.owner}:{head}"))
        await self._recall("waiting")

    async def _merged_from_forks(self, event: Event) -> list[Pull]:
        ctx, ids = self.ctx, [commit.id for commit in event.commits][-BATCH:]
        found = await PullLookup(ctx.github, ctx.repo.full_name).by_commit(ids)
        pulls = await each(map(ctx.pull, {pull.number for pull in found.values()}))
        return [pull for pull in pulls if pull.head.repo != pull.base.repo]

    async def _follow_reviews(self) -> None:
        """A change of phase or config, or a decision, has looked for PRs and found no records."""
        query = sa.select(jobs.c.spec).where(jobs.c.kind == review_release.name).distinct()
        for row in await self.ctx.services.database.fetch(query):
            args = msgspec.json.decode(row.spec, type=Spec).args
            branch, number = args.get("branch") or None, args.get("number")
            if self.config.releases.uses_approval:
                pulls = await self._open_pulls(base=branch)
                await self._check(p for p in pulls if not number or number in self._numbers(p))
            await self._recall("refused", branch and [branch])
            if not number:
                await self._recall("conflict", branch and [branch])

    def _numbers(self, pull: Pull) -> list[int]:
        source = (pull_address(pull) or (pull.number,))[0]
        return [pull.number, source, *claim_of(pull, self.ctx.me, self.ctx.repo.full_name).numbers]

    async def _open_pulls(self, *, base: str | None = None, head: str | None = None) -> list[Pull]:
        return await self.ctx.github.all("pulls?state=open{&base,head}", Pull, base=base, head=head)

    async def _check(self, pulls: Iterable[Pull]) -> None:
        tasks = [
            check_pull.task(sha=pull.head.sha, number=pull.number)
            for pull in pulls
            if self.config.picks.is_release_branch(pull.base.ref)
            if not await self.ctx.records.get(CHECKED, pull.number)
        ]
        await self._run(*tasks)

    async def _recall(self, hindrance: Hindrance, targets: Iterable[str] | None = None) -> None:
        """To restore a request's record is to try it again."""
        wanted = None if targets is None else set(targets)
        for one in self.state.stopped(hindrance):
            if one not in self._recalled and (wanted is None or one.target in wanted):
                self._recalled.add(one)
                await self._run(reconcile_thread.task(number=one.source))


def _bases(*pulls: Pull | None) -> Sequence[str]:
    return [pull.base.ref for pull in pulls if pull]


async def _touched_picks(repo: Repo, push: Event, config: Config) -> list[str]:
    """The branches of picks whose files a push edits, and so may undo. It takes no API call."""
    if not (paths := push.pushed_paths):
        return []
    touched, form = [], config.picks.branch_name
    for name, tip in (await repo.branches(form.partition("{")[0])).items():
        fields = templates.read(form, name, {"number": "[0-9.]+", "branch": ".+"})
        target = fields and await repo.tip(fields["branch"])
        if target and (base := await repo.merge_base(tip, target)):
            own = await paths_of(repo, [Span(base, tip)])
            touched += [name] if own is None or own & paths else []
    return touched
