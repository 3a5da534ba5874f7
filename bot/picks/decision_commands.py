"""`approve` and `reject`: which change and branch they mean."""

import dataclasses
from dataclasses import dataclass
from functools import partial

from bot.commands import reconcile, replies
from bot.commands.context import CommandContext
from bot.commands.grammar import Command, Option
from bot.commands.pick_line import MAX_SOURCES
from bot.commands.words import Word, branch_typed, sentence
from bot.concurrency import each
from bot.domain.decisions import Decision, decide, decisions_about, decisions_on
from bot.domain.picks import PICKS, pick_key
from bot.domain.releases import branch_guess, branch_named, branch_series, newest_first
from bot.github.models import Pull, seconds
from bot.history.references import number_typed
from bot.picks import options
from bot.picks.decisions import follow_up
from bot.picks.own_pull import (
    pick_behind,
    restore_open,
    stored_pick,
)
from bot.picks.targets import release_branches_of, tracked_branches, tracker_branches
from bot.tracker.phase import phase_of

MAX_REASON_CHARACTERS = 300
# A comment counts as an update of its PR, at about its own time.
_SAME_SECONDS = 5
_SAY = "picks/decisions:"
_ONTO = Option(options.ONTO.flags, "The release branch, if it is not clear.", "BRANCH")


@dataclass(frozen=True)
class _Subject:
    number: int
    branch: str
    title: str
    # The PR to the branch that was named, or commented on.
    pull: Pull | None = None


async def _run(call: CommandContext, *, is_approved: bool) -> None:
    numbers, words = pulls_and_reason(call, has_reason=not is_approved)
    # In `reject 12 3 tests fail`, nothing shows where the reason starts.
    is_unclear = not is_approved and numbers[1:] and _is_bare(call.line.operands[0])
    if not (call.origin.on_pull or numbers) or len(numbers) > MAX_SOURCES or is_unclear:
        return call.explain(_SAY + "which_pulls", name=call.line.command.name, limit=MAX_SOURCES)
    # A rejection's reason may mention other PRs, but must not start with one.
    unplaced = [w.text for w in (words if is_approved else words[:1]) if _is_other_pull(call, w)]
    if unplaced:
        return call.explain(_SAY + "other_pull", typed=unplaced[0], on_pull=call.origin.on_pull)
    reason = sentence(words)[:MAX_REASON_CHARACTERS]
    if not (is_approved or reason):
        example = [*call.line.operands, *map(Word, ["too", "risky", "for", "this", "release"])]
        line = dataclasses.replace(call.line, operands=example).written()
        return call.explain(_SAY + "no_reason", line=line)
    if (branch := await _branch_given(call)) is None:
        return None
    numbers = numbers or [call.number]
    pulls = await each(call.ctx.github.find("pulls/{n}", Pull, n=number) for number in numbers)
    for number, pull in zip(numbers, pulls, strict=True):
        if pull is None:
            call.explain("picks/refusals:not_pulls", numbers=[number])
        elif subject := await _subject(call, pull, branch):
            if others := await _other_branches(call, words, subject.branch):
                return _ask_for_branch(call, [subject.branch, *others])
            await _decide(call, subject, is_approved, reason)


def _is_bare(word: Word) -> bool:
    """A number that could also be a part of a sentence, such as `3` or `(1)`."""
    return word.text.strip("{}<>[]()").isdigit()


def _is_other_pull(call: CommandContext, word: Word) -> bool:
    return not _is_bare(word) and number_typed(word.text) not in (None, call.number)


async def _other_branches(call: CommandContext, words: list[Word], branch: str) -> list[str]:
    """Those that the words name, as `too risky for 1.1` does."""
    named = {branch_series(word.text.strip(".:;!?()")) for word in words if "." in word.text[:-1]}
    if call.line.has(_ONTO) or not call.origin.on_pull or named <= {(), branch_series(branch)}:
        return []
    others = (name for name in await release_branches_of(call) if name != branch)
    return [name for name in others if branch_series(name) in named - {()}]


def pulls_and_reason(call: CommandContext, *, has_reason: bool) -> tuple[list[int], list[Word]]:
    """The PRs, and the reason. On a PR, all of it is the reason."""
    words, numbers = list(call.line.operands), []
    while words and not call.origin.on_pull:
        number = number_typed(words[0].text, call.ctx.repo.full_name)
        # After `#12`, a bare number starts the reason: `reject #12 3 tests fail`.
        is_mixed = has_reason and _is_bare(words[0]) and not _is_bare(call.line.operands[0])
        if (number is None or is_mixed) and not words[0].is_filler:
            break
        numbers += [number] if number else []
        words.pop(0)
    return list(dict.fromkeys(numbers)), words


async def _branch_given(call: CommandContext) -> str | None:
    """By `--onto`, or by the tracker. None once the caller has been told why there is none."""
    if typed := branch_typed(call.line.one(_ONTO)):
        branches = await release_branches_of(call)
        if found := branch_named(typed, branches):
            return found
        guess = branch_guess(typed, branches)
        _ask_for_branch(call, [guess] if guess else branches)
    elif call.origin.on_pull:
        return ""
    elif len(branches := await tracker_branches(call)) == 1:
        return branches[0]
    elif branches:
        _ask_for_branch(call, branches)
    return None


def _ask_for_branch(call: CommandContext, branches: list[str]) -> None:
    lines = [call.line.written({_ONTO: [branch]}) for branch in newest_first(branches)[:5]]
    call.explain(_SAY + "which_branch", lines=lines)


async def _subject(call: CommandContext, pull: Pull, branch: str) -> _Subject | None:
    ctx, base = call.ctx, pull.base.ref
    if branch in ("", base) and call.config.picks.is_release_branch(base):
        if own := await pick_behind(ctx, pull):
            return _Subject(own.source, own.target, own.title, pull)
        return _Subject(pull.number, base, pull.title, pull)
    # Our pick stands for its source, unless it has itself been requested for that branch.
    own = await pick_behind(ctx, pull) if branch else None
    if own and not await stored_pick(ctx, pull.number, branch):
        return _Subject(own.source, branch, own.title)
    branches = [branch] if branch else await _branches_in_question(call, pull.number)
    if len(branches) == 1:
        return _Subject(pull.number, branches[0], pull.title)
    _ask_for_branch(call, branches or await release_branches_of(call))
    return None


async def _branches_in_question(call: CommandContext, number: int) -> list[str]:
    picks = await call.ctx.records.all(PICKS, prefix=f"{number}:")
    asked = [pick.target for pick in picks if pick.requesters or pick.state == "closed"]
    decided = [each.branch for each in await decisions_about(call.ctx.records, number)]
    ended = [pick.target for pick in picks]
    return list(dict.fromkeys(asked + decided)) or ended or await tracked_branches(call)


async def _decide(call: CommandContext, subject: _Subject, is_approved: bool, reason: str) -> None:
    ctx, number, branch = call.ctx, subject.number, subject.branch
    await reconcile.restore(ctx, number)
    await restore_open(ctx, branch)
    pick, pull = await ctx.records.get(PICKS, pick_key(number, branch)), subject.pull
    at = seconds(call.origin.said_at) or ctx.now()
    is_ours = pull is not None and pull.number != number
    is_trusted = pull is None or (is_ours and pick is not None and pull.head.sha in pick.pushed)
    if is_approved and pull and not is_trusted and seconds(pull.updated_at) > at + _SAME_SECONDS:
        return call.explain(_SAY + "changed_since", pull=pull.number, line=call.line.written())
    asked = [pick.as_picked, *(each.request for each in pick.pending)] if pick else []
    decision = Decision(
        number=number,
        branch=branch,
        is_approved=is_approved,
        user=call.user,
        at=at,
        thread=call.number,
        comment=call.origin.id,
        title=subject.title[:100],
        reason=reason,
        phase=(await phase_of(ctx, branch)).key if is_approved else "",
        is_by_hand=pull is not None and not is_ours,
        head=pull.head.sha if pull and is_approved else "",
        covers=tuple(n for each in asked for n in each.prerequisites) if is_approved else (),
    )
    before = (await decisions_on(ctx.records, branch)).get(number)
    if not await decide(ctx.records, decision):
        return call.explain(_SAY + "overtaken", decision=before)
    reply_to = call.reply_to(f"decision:{decision.key}")
    # Its own thread is the one that a later request reads.
    is_noted_there = not is_approved or before is not None
    task = follow_up.task(number=number, branch=branch, is_noted_there=is_noted_there)
    call.later(task, reply_to, _SAY + "headline", decision=decision)
    call.before_jobs(partial(replies.note, ctx, reply_to, decision))


APPROVE = Command(
    "approve",
    "Let a change into a release, and run its refused request. On a tracker, name the PRs.",
    partial(_run, is_approved=True),
    who=lambda _: "Write access or more",
    role="write",
    operands="[PR…]",
    has_free_text=True,
    options=(_ONTO,),
)
REJECT = Command(
    "reject",
    "Keep a change out of a release until it is approved. On a tracker, name the PRs.",
    partial(_run, is_approved=False),
    who=lambda _: "Write access or more",
    role="write",
    operands="[PR…] REASON",
    has_free_text=True,
    options=(_ONTO,),
)
