"""What the gate's check says of a commit."""

from collections.abc import Sequence

from bot.commands.words import quote
from bot.config.labels import Labels
from bot.config.model import CONFIG_PATH
from bot.core.configs import InvalidConfig
from bot.core.context import Context
from bot.github.checks import Conclusion, Verdict
from bot.github.models import ChangedFile, Pull
from bot.labels.standing import Standing, standing

CHECK_NAME = "Release notes label"


def verdict(ctx: Context, labels: Labels, pulls: Sequence[Pull]) -> Verdict:
    """A check belongs to the commit, so it passes only if every PR with that head does."""
    standings = {pull.number: standing(pull, labels, ctx.me) for pull in pulls}
    lacking = sorted(number for number, found in standings.items() if found is Standing.LACKING)
    if lacking:
        summary = ctx.render(
            "labels/messages:check_lacking",
            labels=labels,
            example=quote(labels.none_label),
            shared=lacking if len(pulls) > 1 else [],
        )
        conclusion: Conclusion = "failure" if labels.mode == "require" else "neutral"
        return Verdict(conclusion, f'Needs a "{labels.prefix}" label', summary)
    if Standing.LABELLED in standings.values():
        return Verdict("success", "Labelled", ctx.render("labels/messages:check_passed"))
    return Verdict("success", "No label needed", ctx.render("labels/messages:check_exempt"))


async def verdict_without_config(ctx: Context, error: InvalidConfig, number: int) -> Verdict:
    """Nothing passes by a guess at the rules, but the PR that mends them must be able to merge."""
    files = await ctx.github.all("pulls/{n}/files", ChangedFile, n=number)
    mends = error.origin == ctx.repo.full_name and any(f.filename == CONFIG_PATH for f in files)
    summary = ctx.render("labels/messages:check_invalid_config", error=error, mends=mends)
    return Verdict("neutral" if mends else "failure", f"{CONFIG_PATH} is invalid", summary)
