"""Give a new pick PR its labels, its assignee and its milestone, in one write."""

from bot.config.globs import matches
from bot.config.model import Config
from bot.domain.pick_pulls import known_address
from bot.domain.requests import Request
from bot.domain.tasks import Task
from bot.github.client import GitHub
from bot.github.credentials import Identity
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.labels import add_labels, was_removed_on_purpose
from bot.github.lag import LAG_SECONDS
from bot.github.models import Issue, IssueEvent, Pull, seconds
from bot.github.writes import STEPS, once
from bot.runtime.context import Context, RouteContext
from bot.runtime.router import Router

router = Router()


async def label_and_assign(
    ctx: Context, config: Config, source: Pull, pull: Pull, request: Request
) -> None:
    async def write() -> str:
        labels = await labels_for_pick(ctx.github, ctx.me, config, source)
        milestone = milestone_for_pick(config, source)
        # GitHub assigns no stranger, and refuses the whole call for one.
        may_assign = request.trusted or config.picks.role != "triage"
        if may_assign and ctx.services.is_temporary:
            # No event would tell what the one write has removed. This passes over a stranger.
            people = {"assignees": [request.user]}
            await ctx.github.send("POST", "issues/{n}/assignees", people, n=pull.number)
        elif may_assign:
            content = {
                "labels": list(dict.fromkeys([*pull.label_names, *labels])),
                "assignees": [request.user],
                **milestone,
            }
            try:
                issue = await ctx.github.write("PATCH", "issues/{n}", content, Issue, n=pull.number)
                return issue.updated_at
            except Refused as refusal:
                if "assignees" not in refusal.message:
                    raise
        await add_labels(ctx.github, pull.number, labels)
        if milestone:
            await ctx.github.send("PATCH", "issues/{n}", milestone, n=pull.number)
        return ""

    await once(ctx.records, _step(pull.number), write)


def _step(number: int) -> str:
    return f"labels:{number}"


def milestone_for_pick(config: Config, source: Pull | None) -> dict[str, int]:
    milestone = source.milestone if source and config.picks.copy_milestone else None
    return {"milestone": milestone.number} if milestone else {}


async def labels_for_pick(
    github: GitHub, me: Identity, config: Config, source: Pull | None
) -> list[str]:
    rules = config.picks
    if source is None:
        return list(rules.add_labels)
    passing = config.labels.passing(source.label_names)
    extra = [
        name
        for name in source.label_names
        if name not in passing
        and matches(name, rules.copy_labels, ignore_case=True)
        and not (rules.requested_branches(name) or rules.is_status_label(name))
    ]
    if extra:
        # Another bot's label is its verdict on that PR, such as a signed CLA.
        events = await github.all("issues/{n}/events", IssueEvent, n=source.number)
        labellers = {e.label.name: e.actor for e in events if e.event == "labeled" and e.label}
        theirs = {n for n, by in labellers.items() if by and by.is_bot and not me.is_me(by)}
        extra = [name for name in extra if name not in theirs or name in rules.copy_labels]
    return list(dict.fromkeys([*passing, *extra, *rules.add_labels]))


@router.on("pull_request", "unlabeled", "unassigned")
async def on_removed(event: Event, ctx: RouteContext) -> list[Task]:
    """That write replaces both lists, so it removes what another bot added a moment before."""
    pull = event.pull_request
    address = await known_address(ctx.records, pull) if pull and ctx.is_me(event.sender) else None
    if pull is None or address is None:
        return []
    task = put_back.task(
        source=address[0],
        target=address[1],
        number=pull.number,
        removed_at=pull.updated_at,
        labels=[event.label.name] if event.label else [],
        assignees=[event.assignee.login] if event.assignee else [],
    )
    return [task]


@router.job("pick.put_back", key="pick:{source}:{target}", silent=True)
async def put_back(
    ctx: Context,
    *,
    source: int,
    target: str,
    number: int,
    removed_at: str,
    labels: list[str],
    assignees: list[str],
) -> None:
    """It shares the pick's key, so the write has ended."""
    # A payload is made after its event, so `removed_at` may be the time of a later change.
    if seconds(removed_at) > seconds(await ctx.records.get(STEPS, _step(number))) + LAG_SECONDS:
        return
    lost = [name for name in labels if not await was_removed_on_purpose(ctx.records, number, name)]
    await add_labels(ctx.github, number, lost)
    if assignees:
        await ctx.github.send("POST", "issues/{n}/assignees", {"assignees": assignees}, n=number)
