"""The one comment that a reference in a PR's body can ask for, such as that it was exported."""

from bot import markdown
from bot.ci.links import referred
from bot.ci.summary import known_config
from bot.ci.watch import QUIET_SECONDS
from bot.config.model import Config
from bot.config.templates import fill
from bot.domain.pick_pulls import is_own_pick
from bot.domain.tasks import Task
from bot.github import markers
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Pull, seconds
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import listening_since
from bot.runtime.router import Router

router = Router()


def _notices(ctx: Context | RouteContext, config: Config, pull: Pull) -> dict[str, str]:
    """By subject. A pick may quote its source's body, and was not exported."""
    notices = {}
    for reference in config.ci.references if pull.is_open and not is_own_pick(pull, ctx.me) else ():
        if reference.notice and (found := referred(reference, pull, ctx.repo.full_name)):
            text = reference.notice + ("" if "{url}" in reference.notice else "\n\n{url}")
            values = {"id": markdown.text(found[0].id), "url": markdown.url(found[0].url)}
            notices[f"reference:{markers.digest(reference.pattern)}"] = fill(text, values)
    return notices


@router.on("pull_request", "opened", "reopened", "edited")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config = event.pull_request, await ctx.config()
    if pull is None or not pull.body or is_own_pick(pull, ctx.me):
        return []
    if config is None:
        # By then the gate has read the config, and one read serves both.
        return [post.task(number=pull.number).after(QUIET_SECONDS)]
    return [post.task(number=pull.number)] if _notices(ctx, config, pull) else []


@router.on_swept_pulls
async def find_missed(ctx: Context, pulls: list[Pull]) -> list[Task]:
    config = await known_config(ctx) or Config()
    return [
        post.task(number=pull.number)
        for pull in pulls
        for subject in _notices(ctx, config, pull)
        if seconds(pull.created_at) > await listening_since(ctx)
        and not await ctx.comments.exists(pull.number, subject)
    ]


@router.job("reference.notice", key="reference:{number}", priority=Priority.COSMETIC, silent=True)
async def post(ctx: Context, *, number: int) -> None:
    config = await known_config(ctx)
    if config and any(reference.notice for reference in config.ci.references):
        for subject, text in _notices(ctx, config, await ctx.pull(number)).items():
            await ctx.comments.put(number, subject, text, once=True)
