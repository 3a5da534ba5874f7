"""The one comment that asks for a label."""

from bot.commands.words import quote
from bot.core.context import Context
from bot.core.feature import Feature
from bot.core.together import both
from bot.github.labels import list_labels
from bot.github.models import ChangedFile
from bot.labels.ranking import likeliest_first
from bot.labels.standing import deserves_nag

feature = Feature()

SUBJECT = "label-nag"
# Labels shown open; the others are folded away.
MOST_SHOWN = 4
MOST_FOLDED = 300


@feature.job("nag.post", key="nag:{number}", silent=True)
async def post(ctx: Context, *, number: int) -> None:
    config, pull = await both(ctx.config(), ctx.pull(number))
    rules = config.labels
    if not deserves_nag(pull, rules, ctx.me) or await ctx.comments.exists(number, SUBJECT):
        return
    # A hundred paths say enough about a PR to order a list by.
    first_files = ctx.github.get("pulls/{n}/files?per_page=100", list[ChangedFile], n=number)
    existing, files = await both(list_labels(ctx.github), first_files)
    passing = set(rules.passing(label.name for label in existing))
    topics = [
        label
        for label in existing
        if label.name in passing and label.name.casefold() != rules.none_label.casefold()
    ]
    ranked = likeliest_first(topics, rules, pull.title, [file.filename for file in files])
    commands = [f"label {quote(label.name)}" for label in ranked]
    text = ctx.render(
        "labels/messages:nag",
        labels=rules,
        shown=commands[:MOST_SHOWN],
        folded=commands[MOST_SHOWN:][:MOST_FOLDED],
        opt_out=f"label {quote(rules.none_label)}",
    )
    await ctx.comments.put(number, SUBJECT, text, once=True)


@feature.job("nag.withdraw", key="nag:{number}", silent=True)
async def withdraw(ctx: Context, *, number: int) -> None:
    # The label may be gone again by now, but then a new comment follows this.
    await ctx.comments.remove(number, SUBJECT)
