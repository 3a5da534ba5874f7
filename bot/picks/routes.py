"""The events that move a request along: a landing, a pick PR's end, a request label."""

import msgspec

from bot.commands.call import Origin
from bot.commands.words import quote
from bot.core.context import Context, Intake
from bot.core.feature import Feature
from bot.core.pick_pulls import branch_address
from bot.core.task import Task
from bot.github.events import Event
from bot.picks.attempt import STACKED
from bot.picks.planning import rules_or_defaults
from bot.picks.run import run
from bot.store.picks import PICKS

feature = Feature()

SECOND_LOOK_SECONDS = 30


@feature.on("pull_request", "closed", "reopened")
async def on_pull(event: Event, intake: Intake) -> list[Task]:
    pull = event.pull_request
    if pull is None:
        return []
    picks = await intake.records.all(PICKS, prefix=f"{pull.number}:")
    tasks = [run.task(source=pick.source, target=pick.target) for pick in picks if pick.is_awaited]
    # The API can be behind its own event, and no other event would follow.
    tasks += [task.after(SECOND_LOOK_SECONDS) for task in tasks]
    if pull.author.is_bot and (address := branch_address(pull.head.ref)):
        tasks.append(run.task(source=address[0], target=address[1], pull=pull.number))
    return tasks


@feature.on("push")
async def on_push(event: Event, intake: Intake) -> list[Task]:
    if event.pushed_branch != intake.repo.default_branch:
        return []
    waiting = await intake.records.all(STACKED)
    return [run.task(source=each.source, target=each.target) for each in waiting]


@feature.on("pull_request", "labeled", "unlabeled")
async def on_label(event: Event, intake: Intake) -> list[Task]:
    pull, label, config = event.pull_request, event.label, await intake.config()
    if pull is None or label is None or intake.is_me(event.sender):
        return []
    if config and not config.picks.requested_branch(label.name):
        return []
    return [label_changed.task(number=pull.number, label=label.name, user=event.actor.login)]


@feature.job("pick.label", key="pick-label:{number}", ordered=True)
async def label_changed(ctx: Context, *, number: int, label: str, user: str) -> None:
    """A request label is its labeller's command. Taking it off withdraws a request that waits."""
    branch = (await rules_or_defaults(ctx)).requested_branch(label)
    if not branch or user == ctx.me.login:
        return
    pull = await ctx.pull(number)
    verb = "cherry-pick"
    if label not in pull.label_names:
        verb = "cancel"
        picks = await ctx.records.all(PICKS, prefix=f"{number}:")
        asks = [a for pick in picks if pick.target.lower() == branch.lower() for a in pick.asks]
        if not asks or not all(ask.slot.reply.startswith(Origin.LABEL) for ask in asks):
            return
    origin = Origin(number, f"{Origin.LABEL}{ctx.delivery}:{branch}", user, True, pull.author.login)
    lines = [("bot", f"{verb} --onto {quote(branch)}")]
    command = {"number": number, "origin": msgspec.to_builtins(origin), "lines": lines}
    await ctx.enqueue(Task("command.run", command).answering(origin.first_slot))
