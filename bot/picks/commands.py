"""`cherry-pick` and `cancel`: check the request, and hand it to the pick's job."""

import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import product

import msgspec

from bot.commands.context import Caller, CommandContext, CommentResult
from bot.commands.grammar import Command, Option
from bot.commands.pick_line import MAX_SOURCES, pick_command
from bot.commands.replies import forwarded_from
from bot.commands.words import branch_typed
from bot.config.model import Config
from bot.domain.picks import PICKS, Pick
from bot.domain.releases import branch_guess, branch_named
from bot.domain.requests import LABEL_REPLY, PendingRequest, Request
from bot.history.references import number_typed
from bot.picks import options
from bot.picks.many import request_many
from bot.picks.options import (
    ADAPT,
    ALLOW_REVERTED,
    CATEGORY,
    COMMIT,
    DRAFT,
    DRY_RUN,
    EXCEPTION,
    FIXES,
    ONTO,
    REUSE,
    WITH,
    WITHOUT,
)
from bot.picks.overtaken import EARLY_CANCELS, EarlyCancel, overtaken, was_asked_again
from bot.picks.own_pull import Record, pick_behind, restore_open
from bot.picks.run import dry_run, run
from bot.picks.targets import look_up, release_branches_of, tracked_branches, tracker_branches
from bot.spelling import nearest
from bot.store.refs import ReplyTarget

_ONTO = Option(ONTO.flags, "Cancel only the requests for these branches.", "BRANCH", "many")

ALL = "all"
MAX_TARGETS = 20
MAX_PREREQUISITES = 20
MAX_EARLY_CANCELS = 20


async def _cancel(call: CommandContext) -> None:
    await remember_cancel(call)
    await cancel_targets(call, _to_cancel(call))


def _to_cancel(call: CommandContext) -> set[str]:
    names = {branch_typed(name).casefold() for name in call.line.many(_ONTO)}
    return set() if ALL in names else names


async def remember_cancel(call: CommandContext) -> None:
    is_triager = call.rights.at_least("triage")
    if is_triager or call.origin.by_author:
        early = EarlyCancel(call.origin, tuple(sorted(_to_cancel(call))), is_triager)
        await call.ctx.records.change(
            EARLY_CANCELS, call.number, lambda old: [*(old or []), early][-MAX_EARLY_CANCELS:]
        )


async def cancel_targets(call: Caller, wanted: set[str]) -> None:
    live, is_triager = await _live_picks(call), call.rights.at_least("triage")
    chosen = [pick for pick in live if not wanted or pick.target.casefold() in wanted]
    if not chosen or len(chosen) < len(wanted):
        missing = sorted(wanted - {pick.target.casefold() for pick in chosen})
        call.explain("picks/refusals:nothing_to_cancel", missing=missing, live=live)
    for pick in chosen:
        if await was_asked_again(call, pick):
            call.explain("picks/replies:asked_again", target=pick.target)
        elif is_triager or (pick.requesters or [pick.request.user]) == [call.user]:
            _withdraw(call, pick, call.reply_to(f"cancel:{pick.target}"))
        else:
            call.explain("picks/refusals:may_not_cancel", call=call, pick=pick)


def _withdraw(call: Caller, pick: Pick, reply_to: ReplyTarget) -> None:
    task = run.task(source=pick.source, target=pick.target)
    call.later(task, reply_to, "picks/replies:cancelling", target=pick.target)
    call.before_jobs(partial(Record(call.ctx, pick).apply, Pick.cancel_requested, reply_to))


async def _live_picks(call: Caller) -> list[Pick]:
    """Those of this PR, or the one of which this is the pick PR."""
    ctx = call.ctx
    if not await ctx.records.all(PICKS, prefix=f"{call.number}:") and call.origin.is_merged:
        # One that was asked for on a tracker may have left no reply here.
        for branch in await tracked_branches(call):
            await restore_open(ctx, branch)
    picks = await ctx.records.all(PICKS, prefix=f"{call.number}:")
    if call.origin.thread_author == ctx.me.login:
        pull = await ctx.pull(call.number)
        # An older PR of the same pick must not cancel the present one.
        own = await pick_behind(ctx, pull)
        present = own and await ctx.records.get(PICKS, own.key)
        if own and (pull.is_open or own == present):
            picks.append(own)
    return [
        pick
        for pick in picks
        if pick.requesters or pick.may_retry or (pick.state == "closed" and pick.pull)
    ]


async def _corrected_cancel(call: CommandContext) -> dict[Option, list[str]]:
    live = [pick.target for pick in await _live_picks(call)]
    guesses = (branch_named(name, live) or branch_guess(name, live) for name in _to_cancel(call))
    return {_ONTO: sorted(set(filter(None, guesses)))}


CANCEL = Command(
    "cancel",
    "Cancel a cherry-pick request, and close its PR unless someone has pushed to it.",
    _cancel,
    who=lambda _: "The requester; triage access or more",
    where="pull",
    options=(_ONTO,),
    correct=_corrected_cancel,
    may_overtake=True,
)


async def _cherry_pick(call: CommandContext) -> None:
    trusted = call.rights.at_least(call.config.picks.role)
    if refusal := _refusal(call, trusted):
        return call.explain(f"picks/refusals:{refusal}", call=call, line=call.line.written())
    if (numbers := _sources(call)) is None or (typed := await targets_typed(call)) is None:
        return None
    if len(typed) + len(call.outcome.tasks) > MAX_TARGETS:
        return call.explain("picks/refusals:too_many", limit=MAX_TARGETS, what="targets")
    asked = sum(len(task.args.get("numbers", ())) for task in call.outcome.tasks)
    if len(numbers) * len(typed) + asked > MAX_SOURCES:
        return call.explain("picks/refusals:too_many", limit=MAX_SOURCES, what="picks")
    if len(call.line.many(WITH)) > MAX_PREREQUISITES:
        return call.explain(
            "picks/refusals:too_many", limit=MAX_PREREQUISITES, what="prerequisites"
        )
    request, faults = _read(call, trusted)
    found, branches = await look_up(call, typed, list_all=bool(faults) or not typed)
    targets = [] if faults else list(dict.fromkeys(filter(None, found.values())))
    for target in targets:
        await _hand_on(call, request, target, numbers)
    if call.replaced and targets:
        await _withdraw_corrected(call, set(product(numbers or [call.number], targets)))
    unknown = {name: branch for name, branch in found.items() if branch is None}
    if faults or unknown or not typed:
        _correct(call, faults, found if faults else dict(unknown), branches, call.line.written)


def _sources(call: CommandContext) -> list[int] | None:
    """The PRs that a line on a tracker names. None once the caller has been told what is wrong."""
    line, repository = call.line, call.ctx.repo.full_name
    typed = {word.text: number_typed(word.text, repository) for word in line.operands}
    numbers = list(dict.fromkeys(filter(None, typed.values())))
    if call.origin.on_pull and set(typed.values()) <= {call.number}:
        return []
    if call.origin.on_pull:
        alone = dataclasses.replace(line, operands=[]).written()
        call.explain("picks/refusals:numbers_on_a_pull", line=alone)
    elif foreign := [text for text, number in typed.items() if number is None]:
        call.explain("picks/refusals:foreign_pulls", typed=foreign)
    elif not numbers:
        call.explain("picks/refusals:no_numbers")
    elif numbers[1:] and any(map(line.has, (WITH, COMMIT))):
        call.explain("picks/refusals:only_for_one")
    else:
        return numbers
    return None


async def targets_typed(call: CommandContext) -> list[str] | None:
    """Empty if it is not clear. None once the caller has been told why there is none."""
    typed = list(dict.fromkeys(map(branch_typed, call.line.many(ONTO))))
    if not typed and _is_slash(call) and call.origin.on_pull:
        labels = (await call.ctx.pull(call.number)).label_names
        asked = (each for name in labels for each in call.config.picks.requested_branches(name))
        typed = list(dict.fromkeys(map(branch_typed, asked)))
    own = [] if call.origin.on_pull else await tracker_branches(call)
    if not (own or call.origin.on_pull):
        return None
    if not typed:
        only = own or await tracked_branches(call)
        return [] if only[1:] else only
    named = [name for name in typed if name.casefold() != ALL]
    if named == typed:
        return typed
    if tracked := await tracked_branches(call):
        return list(dict.fromkeys([*named, *tracked]))
    line = call.line.written({ONTO: named or (await release_branches_of(call))[:1]})
    call.explain("picks/refusals:no_trackers", line=line)
    return None


def _is_slash(call: CommandContext) -> bool:
    """As with other bots, it needs no category, and alone it means the branches of the labels."""
    return call.line.has_slash and call.config.picks.slash_commands


async def _hand_on(call: CommandContext, request: Request, target: str, numbers: list[int]) -> None:
    as_json, is_dry_run = msgspec.to_builtins(request), call.line.has(DRY_RUN)
    message = f"picks/replies:{'trying' if is_dry_run else 'picking'}"
    if numbers:
        task = request_many.task(
            target=target,
            numbers=numbers,
            origin=msgspec.to_builtins(call.origin),
            request=as_json,
            at=call.ctx.now(),
            is_dry_run=is_dry_run,
            is_repeat=call.is_repeat,
        )
        call.later(task, call.reply_to(part_for_many(call, target)), message, target=target)
    elif is_dry_run:
        task = dry_run.task(source=call.number, target=target, request=as_json)
        call.later(task, call.reply_to(f"dry-run:{target}"), message, target=target)
    else:
        await _accept(call, request, target)


def part_for_many(call: CommandContext, target: str) -> str:
    """The part of a tracker's reply that stands for this line's requests for one target."""
    return f"many:{target}:{call.line.digest}"


def _may_request(call: Caller) -> bool:
    rules = call.config.picks
    return call.rights.at_least(rules.role) or (rules.authors and call.origin.by_author)


def _refusal(call: CommandContext, trusted: bool) -> str:
    line = call.line
    if not _may_request(call):
        return "not_allowed"
    if not trusted and any(map(line.has, options.BEYOND_PLAIN)):
        return "plain_only"
    if any(map(line.has, (EXCEPTION, ALLOW_REVERTED))) and not call.rights.at_least("write"):
        return "needs_write"
    return ""


def _read(call: CommandContext, trusted: bool) -> tuple[Request, dict[Option, str]]:
    """The request, and for each option that is wrong, what was typed."""
    line, picks = call.line, call.config.picks
    faults: dict[Option, str] = {}
    category = options.category_meant(line.one(CATEGORY), picks.categories)
    # Format 1 queued a label's request as a command line.
    by_label = call.origin.id.startswith(LABEL_REPLY)
    may_omit = not picks.require_category or line.has(DRY_RUN) or by_label or _is_slash(call)
    if not category and (line.has(CATEGORY) or not may_omit):
        faults[CATEGORY] = line.one(CATEGORY)
    commit = options.commit_typed(line.one(COMMIT))
    if line.has(COMMIT) and not commit:
        faults[COMMIT] = line.one(COMMIT)
    prerequisites = []
    for typed in line.many(WITH):
        if meant := options.prerequisite_typed(typed, call.ctx.repo.full_name):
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
        allow_reverted=line.has(ALLOW_REVERTED),
        adapt=line.has(ADAPT),
        reuse=branch_typed(line.one(REUSE)),
        without=tuple(line.many(WITHOUT)),
    )
    return request, faults


def _correct(
    call: Caller,
    faults: dict[Option, str],
    found: dict[str, str | None],
    branches: list[str],
    write: Callable[[dict[Option, list[str]]], str],
) -> None:
    call.explain(
        "picks/refusals:correction",
        faults={option.flags[0]: typed for option, typed in faults.items()},
        unknown=[name for name, branch in found.items() if branch is None],
        no_target=not found,
        branches=branches,
        picks=call.config.picks,
        line=write(_corrections(call, faults, found, branches)),
    )


def _corrections(
    call: Caller, faults: dict[Option, str], found: dict[str, str | None], branches: list[str]
) -> dict[Option, list[str]]:
    targets = [branch or branch_guess(name, branches) for name, branch in found.items()]
    changes = {ONTO: list(dict.fromkeys(filter(None, targets))) or branches[:1] or ["BRANCH"]}
    categories = call.config.picks.categories
    if CATEGORY in faults:
        changes[CATEGORY] = nearest(faults[CATEGORY], categories) or [categories[0]]
    return changes | {option: [] for option in (WITH, COMMIT) if option in faults}


async def _corrected(call: CommandContext) -> dict[Option, list[str]]:
    typed = list(map(branch_typed, call.line.many(ONTO)))
    found, branches = await look_up(call, typed, list_all=True)
    changes = _corrections(call, _read(call, True)[1], found, branches)
    is_left_out = not typed and not call.origin.on_pull
    if is_left_out or ALL in map(str.casefold, typed):
        del changes[ONTO]
    return changes


async def _accept(call: Caller, request: Request, target: str) -> None:
    if text := await overtaken(call.ctx, call.origin, call.number, request, target):
        return call.say(text)
    pending = PendingRequest(request, call.reply_to(f"pick:{target}"), call.ctx.now())
    task = run.task(source=call.number, target=target)
    call.later(task, pending.reply_to, "picks/replies:picking", target=target)
    record = Record(call.ctx, Pick(call.number, target, request, requested_at=pending.at))
    call.before_jobs(partial(record.apply, Pick.requested, pending))


async def _withdraw_corrected(call: CommandContext, wanted: set[tuple[int, str]]) -> None:
    """An edit that changes a target or a PR means the new one instead, while the old one waits."""
    for line in call.replaced:
        earlier = dataclasses.replace(call, line=line, outcome=CommentResult())
        numbers = _sources(earlier)
        targets = {name.casefold() for name in await targets_typed(earlier) or ()}
        for number in [] if numbers is None else numbers or [call.number]:
            for pick in await call.ctx.records.all(PICKS, prefix=f"{number}:"):
                reply_to = call.reply_to(f"pick:{pick.target}" + (f":{number}" if numbers else ""))
                is_kept = (number, pick.target) in wanted or reply_to.part in call.outcome.parts
                asked = [forwarded_from(each.reply_to) or each.reply_to for each in pick.pending]
                is_only_request = [each.reply for each in asked] == [reply_to.reply]
                is_named = pick.target.casefold() in targets and pick.state == "waiting"
                if is_named and is_only_request and not is_kept:
                    _withdraw(call, pick, reply_to)


def _who(config: Config) -> str:
    authors = "; a PR's author for a plain pick" if config.picks.authors else ""
    return f"{config.picks.role.capitalize()} access or more{authors}"


CHERRY_PICK = Command(
    "cherry-pick",
    "Open a PR with this PR's change on a release branch. If this PR is open, wait for its merge."
    " On a tracker, name the PRs to pick.",
    _cherry_pick,
    who=_who,
    aliases=("backport",),
    operands="[PR…]",
    is_operand=lambda word: number_typed(word) is not None,
    correct=_corrected,
    options=options.OPTIONS,
)


def request_in(call: CommandContext, source: int, target: str) -> Request | None:
    """What a line asks for this source and target, if its author may."""
    trusted = call.rights.at_least(call.config.picks.role)
    request, faults = _read(call, trusted)
    # Which trackers were open then can no longer be checked.
    typed = [branch_typed(name) for name in call.line.many(ONTO)] or [ALL]
    is_named = any(name.casefold() == ALL or branch_named(name, [target]) for name in typed)
    sources = _sources(call)
    is_named = is_named and sources is not None and source in (sources or [call.number])
    is_too_long = len(call.line.many(WITH)) > MAX_PREREQUISITES
    is_refused = faults or is_too_long or _refusal(call, trusted) or call.line.has(DRY_RUN)
    return request if is_named and not is_refused else None


def label_request(call: Caller) -> Request | None:
    trusted = call.rights.at_least(call.config.picks.role)
    return Request(call.user, trusted=trusted) if _may_request(call) else None


async def request_by_label(call: Caller, branch: str) -> None:
    if (request := label_request(call)) is None:
        line = pick_command(Request(call.user), branch)
        return call.explain("picks/refusals:not_allowed", call=call, line=line)
    found, branches = await look_up(call, [branch])
    if target := found[branch]:
        await _accept(call, request, target)
    else:
        _correct(call, {}, found, branches, lambda changes: pick_command(request, *changes[ONTO]))
