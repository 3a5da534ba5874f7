"""`acknowledge`: accept what a draft holds at a conflict that left no markers."""

from bot.commands.call import Call
from bot.commands.grammar import Command
from bot.commands.words import quote, sentence
from bot.core.pick_pulls import recover
from bot.picks.fidelity import judge
from bot.picks.record import pick_behind
from bot.store.picks import PICKS, Pick


async def _acknowledge(call: Call) -> None:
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

    def edit(stored: Pick | None) -> Pick:
        pick = stored or own
        if pick.pull == pull.number:
            pick.unmarked = {p: blob for p, blob in pick.unmarked.items() if p not in paths}
        return pick

    await ctx.records.change(PICKS, own.key, edit)
    await ctx.enqueue(judge.task(sha=pull.head.sha, number=pull.number))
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
