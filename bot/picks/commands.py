"""`cherry-pick` and `cancel`: check what was asked and by whom, and hand it to the pick's job."""

from functools import partial

import msgspec
from msgspec import Struct

from bot.commands.context import CommandContext, CommandSource
from bot.commands.grammar import Command, Option
from bot.commands.words import branch_typed
from bot.config.model import Config
from bot.domain.picks import PICKS, PendingRequest, Pick, Request, pick_key
from bot.domain.releases import branch_guess, branch_named, newest_first
from bot.picks import options
from bot.picks.options import CATEGORY, COMMIT, DRAFT, DRY_RUN, EXCEPTION, FIXES, ONTO, WITH
from bot.picks.record import pick_behind
from bot.picks.run import dry_run, run
from bot.runtime.context import Context
from bot.spelling import nearest
from bot.store.records import Kind
from bot.store.refs import ReplyTarget

_MAX_EARLY_CANCELS = 20

_ONTO = Option(ONTO.flags, "Only the requests for these branches.", "BRANCH", "many")

MAX_TARGETS = 20
MAX_PREREQUISITES = 20


class EarlyCancel(Struct, frozen=True):
    """A `cancel` that found nothing. The request that it meant may be a delivery behind it."""

    origin: CommandSource
    # In lower case. Empty means all.
    targets: tuple[str, ...]
    # With triage rights, it cancels other people's requests too.
    for_anyone: bool

    def withdraws(self, request: CommandSource, target: str) -> bool:
        return (
            request.came_before(self.origin)
            and (self.for_anyone or self.origin.user == request.user)
            and (not self.targets or target.casefold() in self.targets)
        )


EARLY_CANCELS = Kind("early-cancels", list[EarlyCancel], keep_days=8)


async def store_request(ctx: Context, target: str, ask: PendingRequest) -> None:
    source = ask.slot.number

    def edit(stored: Pick | None) -> Pick:
        pick = stored or Pick(source, target, ask.request, requested_at=ask.at)
        pick.wanted_by = list(dict.fromkeys([*pick.requesters, ask.request.user]))
        standing = (other for other in pick.asks if other.slot != ask.slot and not other.failed)
        pick.asks = [*standing, ask]
        return pick

    await ctx.records.change(PICKS, pick_key(source, target), edit)


async def store_cancel(ctx: Context, known: Pick, slot: ReplyTarget) -> None:
    def edit(stored: Pick | None) -> Pick:
        pick = stored or known
        pick.cancels = list(dict.fromkeys([*pick.cancels, slot, *(ask.slot for ask in pick.asks)]))
        pick.asks = []
        return pick

    await ctx.records.change(PICKS, known.key, edit)


async def store_early_cancel(ctx: Context, cancel: EarlyCancel) -> None:
    await ctx.records.change(
        EARLY_CANCELS,
        cancel.origin.number,
        lambda known: [*(known or []), cancel][-_MAX_EARLY_CANCELS:],
    )


async def _cancel(call: CommandContext) -> None:
    live, is_triager = await _live_picks(call), call.rights.at_least("triage")
    wanted = {branch_typed(name).casefold() for name in call.line.many(_ONTO)}
    chosen = [pick for pick in live if not wanted or pick.target.casefold() in wanted]
    if not chosen or len(chosen) < len(wanted):
        missing = sorted(wanted - {pick.target.casefold() for pick in chosen})
        call.explain("picks/refusals:nothing_to_cancel", missing=missing, live=live)
        if is_triager or call.origin.by_author:
            await store_early_cancel(call.ctx, EarlyCancel(call.origin, tuple(missing), is_triager))
    for pick in chosen:
        if is_triager or pick.requesters == [call.user]:
            withdraw(call, pick, call.slot(f"cancel:{pick.target}"))
        else:
            call.explain("picks/refusals:may_not_cancel", call=call, pick=pick)


def withdraw(call: CommandContext, pick: Pick, slot: ReplyTarget) -> None:
    task = run.task(source=pick.source, target=pick.target)
    call.later(task, slot, "picks/replies:cancelling", target=pick.target)
    call.before_jobs(partial(store_cancel, call.ctx, pick, slot))


async def _live_picks(call: CommandContext) -> list[Pick]:
    """Those of this PR, or the one of which this is the pick PR."""
    ctx = call.ctx
    picks = await ctx.records.all(PICKS, prefix=f"{call.number}:")
    if call.origin.thread_author == ctx.me.login:
        pull = await ctx.pull(call.number)
        # An older PR of the same pick must not cancel the present one.
        if pull.is_open and (own := await pick_behind(ctx, pull)):
            picks.append(own)
    return [pick for pick in picks if pick.requesters]


CANCEL = Command(
    "cancel",
    "Withdraw a cherry-pick request, and close its PR unless someone has pushed to it.",
    _cancel,
    who=lambda _: "The requester; triage access or more",
    where="pull",
    options=(_ONTO,),
)


async def _cherry_pick(call: CommandContext) -> None:
    trusted = call.rights.at_least(call.config.picks.role)
    if refusal := _refusal(call, trusted):
        return call.explain(f"picks/refusals:{refusal}", call=call)
    typed = list(dict.fromkeys(map(branch_typed, call.line.many(ONTO))))
    if len(typed) + len(call.outcome.tasks) > MAX_TARGETS:
        return call.explain("picks/refusals:too_many", most=MAX_TARGETS, what="targets")
    if len(call.line.many(WITH)) > MAX_PREREQUISITES:
        return call.explain("picks/refusals:too_many", most=MAX_PREREQUISITES, what="prerequisites")
    request, faults = _read(call, trusted)
    # The job finds out whether a branch exists, so a clean command needs no list of them.
    if typed and not faults and all(_is_plain_target(call, name) for name in typed):
        return await _accept(call, request, typed)
    branches = await _release_branches(call)
    found = {name: branch_named(name, branches) for name in typed}
    if faults or not typed:
        return _correct(call, faults, found, branches)
    await _accept(call, request, list(dict.fromkeys(filter(None, found.values()))))
    if unknown := {name: None for name, branch in found.items() if branch is None}:
        _correct(call, {}, dict(unknown), branches)


def _refusal(call: CommandContext, trusted: bool) -> str:
    line = call.line
    if not trusted and not (call.origin.by_author and call.config.picks.authors):
        return "not_allowed"
    if not trusted and any(map(line.has, (WITH, COMMIT, DRAFT))):
        return "plain_only"
    if line.has(EXCEPTION) and not call.rights.at_least("write"):
        return "no_exception"
    return ""


def _read(call: CommandContext, trusted: bool) -> tuple[Request, dict[Option, str]]:
    """The request, and for each option that is wrong, what was typed."""
    line, picks = call.line, call.config.picks
    faults: dict[Option, str] = {}
    category = options.category_meant(line.one(CATEGORY), picks.categories)
    may_omit = not picks.require_category or line.has(DRY_RUN) or call.origin.is_label
    if not category and (line.has(CATEGORY) or not may_omit):
        faults[CATEGORY] = line.one(CATEGORY)
    commit = options.commit_typed(line.one(COMMIT))
    if line.has(COMMIT) and not commit:
        faults[COMMIT] = line.one(COMMIT)
    prerequisites = []
    for typed in line.many(WITH):
        if meant := options.prerequisite_typed(typed, call.ctx.repo.html_url):
            prerequisites.append(meant)
        else:
            faults[WITH] = typed
    if line.unbalanced:
        faults[FIXES] = line.one(FIXES)
    request = Request(
        user=call.user,
        category=category or "",
        fixes=line.one(FIXES),
        prerequisites=tuple(
            each for each in dict.fromkeys(prerequisites) if each != f"#{call.number}"
        ),
        commit=commit or "",
        draft=line.has(DRAFT),
        trusted=trusted,
        exception=line.has(EXCEPTION),
    )
    return request, faults


def _is_plain_target(call: CommandContext, name: str) -> bool:
    is_tame = name == name.lower() and name.isprintable() and len(name) < 200
    return is_tame and _is_target(call, name)


def _is_target(call: CommandContext, name: str) -> bool:
    return name != call.ctx.repo.default_branch and call.config.picks.is_release_branch(name)


async def _release_branches(call: CommandContext) -> list[str]:
    async with call.ctx.git() as repo:
        names = await repo.branches()
    return newest_first(name for name in names if _is_target(call, name))


def _correct(
    call: CommandContext,
    faults: dict[Option, str],
    found: dict[str, str | None],
    branches: list[str],
) -> None:
    targets = [branch or branch_guess(name, branches) for name, branch in found.items()]
    changes = {ONTO: list(dict.fromkeys(filter(None, targets))) or branches[:1] or ["BRANCH"]}
    categories = call.config.picks.categories
    if CATEGORY in faults:
        changes[CATEGORY] = nearest(faults[CATEGORY], categories) or [categories[0]]
    changes |= {option: [] for option in (WITH, COMMIT) if option in faults}
    call.explain(
        "picks/refusals:correction",
        faults={option.flags[0]: typed for option, typed in faults.items()},
        unknown=[name for name, branch in found.items() if branch is None],
        no_target=not found,
        branches=branches,
        picks=call.config.picks,
        line=call.line.written(changes),
    )


async def _accept(call: CommandContext, request: Request, targets: list[str]) -> None:
    cancels = await call.ctx.records.get(EARLY_CANCELS, call.number) or []
    for target in targets:
        if call.line.has(DRY_RUN):
            wish = msgspec.to_builtins(request)
            task = dry_run.task(source=call.number, target=target, request=wish)
            call.later(task, call.slot(f"dry-run:{target}"), "picks/replies:trying", target=target)
        elif any(cancel.withdraws(call.origin, target) for cancel in cancels):
            call.explain("picks/replies:cancelled_first", target=target)
        else:
            slot = call.slot(f"pick:{target}")
            task = run.task(source=call.number, target=target)
            call.later(task, slot, "picks/replies:picking", target=target)
            call.before_jobs(
                partial(
                    store_request, call.ctx, target, PendingRequest(request, slot, call.ctx.now())
                )
            )
    if call.replaced and targets:
        await _withdraw_corrected(call)


async def _withdraw_corrected(call: CommandContext) -> None:
    """An edit that changes a target means the new one instead, while the old one still waits."""
    earlier = {branch_typed(name).casefold() for line in call.replaced for name in line.many(ONTO)}
    for pick in await call.ctx.records.all(PICKS, prefix=f"{call.number}:"):
        slot = call.slot(f"pick:{pick.target}")
        is_dropped = pick.target.casefold() in earlier and slot.part not in call.outcome.parts
        is_only_ask = [ask.slot.reply for ask in pick.asks] == [slot.reply]
        if is_dropped and is_only_ask and pick.state == "waiting":
            withdraw(call, pick, slot)


def _who(config: Config) -> str:
    authors = "; a PR's author for a plain pick" if config.picks.authors else ""
    return f"{config.picks.role.capitalize()} access or more{authors}"


CHERRY_PICK = Command(
    "cherry-pick",
    "Open a PR with this PR's change on a release branch. On an open PR, it waits for the merge.",
    _cherry_pick,
    who=_who,
    where="pull",
    aliases=("backport",),
    options=options.OPTIONS,
)
