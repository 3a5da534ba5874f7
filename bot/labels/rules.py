"""Where a PR stands with the gate, and what the check says of it."""

from collections.abc import Sequence
from enum import Enum, auto

from bot.commands.words import quote
from bot.config.labels import Labels
from bot.config.model import CONFIG_PATH
from bot.config.section import matches
from bot.github.app import Identity
from bot.github.checks import CheckResult, Conclusion
from bot.github.models import ChangedFile, Pull
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context

CHECK_NAME = "Release notes label"


class GateState(Enum):
    LABELLED = auto()
    EXEMPT = auto()
    LACKING = auto()


def gate_state(pull: Pull, labels: Labels, me: Identity) -> GateState:
    author = pull.author
    ignored = {login.lstrip("@").casefold() for login in labels.ignore_authors}
    if (
        labels.mode == "off"
        or me.is_me(author)
        or (author.is_bot and labels.ignore_bots)
        or {author.login.casefold(), author.login.casefold().removesuffix("[bot]")} & ignored
        or not matches(pull.base.ref, labels.branches)
    ):
        return GateState.EXEMPT
    return GateState.LABELLED if labels.passing(pull.label_names) else GateState.LACKING


def needs_reminder(pull: Pull, labels: Labels, me: Identity) -> bool:
    return pull.is_open and not pull.draft and gate_state(pull, labels, me) is GateState.LACKING


def verdict(ctx: Context, labels: Labels, pulls: Sequence[Pull]) -> CheckResult:
    """A check belongs to the commit, so it passes only if every PR with that head does."""
    standings = {pull.number: gate_state(pull, labels, ctx.me) for pull in pulls}
    lacking = sorted(number for number, found in standings.items() if found is GateState.LACKING)
    if lacking:
        summary = ctx.render(
            "labels/messages:check_lacking",
            labels=labels,
            example=quote(labels.none_label),
            shared=lacking if len(pulls) > 1 else [],
        )
        conclusion: Conclusion = "failure" if labels.mode == "require" else "neutral"
        return CheckResult(conclusion, f'Needs a "{labels.prefix}" label', summary)
    if GateState.LABELLED in standings.values():
        return CheckResult("success", "Labelled", ctx.render("labels/messages:check_passed"))
    return CheckResult("success", "No label needed", ctx.render("labels/messages:check_exempt"))


async def verdict_without_config(ctx: Context, error: InvalidConfig, number: int) -> CheckResult:
    """Nothing passes by a guess at the rules, but the PR that mends them must be able to merge."""
    files = await ctx.github.all("pulls/{n}/files", ChangedFile, n=number)
    mends = error.origin == ctx.repo.full_name and any(f.filename == CONFIG_PATH for f in files)
    summary = ctx.render("labels/messages:check_invalid_config", error=error, mends=mends)
    return CheckResult("neutral" if mends else "failure", f"{CONFIG_PATH} is invalid", summary)
