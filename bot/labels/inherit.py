"""A pick that a person made gets the release-notes labels of its sources."""

from bot.concurrency import both
from bot.domain.checks import CHECKED
from bot.domain.pick_pulls import claim_of
from bot.domain.tasks import inherit_labels
from bot.github.pulls import PullLookup
from bot.labels.auto import add_unless_removed
from bot.labels.gate import REMINDER_KEY
from bot.runtime.context import Context
from bot.runtime.router import Router

router = Router()


@router.job(inherit_labels, key=REMINDER_KEY, silent=True)
async def inherit(ctx: Context, *, number: int) -> None:
    """Only from the sources that its fidelity check has found in it."""
    config, pull = await both(ctx.config_or_defaults(), ctx.pull(number))
    rules, checked = config.labels, await ctx.records.get(CHECKED, number)
    if not (pull.is_open and checked and checked.carries) or rules.passing(pull.label_names):
        return
    lookup = PullLookup(ctx.github, ctx.repo.full_name)
    sources = list((await lookup.by_commit(checked.carries)).values())
    if not sources:
        # GitHub links no commit to a PR that was landed by a push.
        named = claim_of(pull, ctx.me, ctx.repo.full_name).numbers
        sources = list((await lookup.by_number(named)).values())
    if labels := rules.passing(name for source in sources for name in source.label_names):
        wanted = [name for name in labels if name not in rules.outweighed(labels)]
        await add_unless_removed(ctx, pull, rules, set(map(str.casefold, wanted)))
