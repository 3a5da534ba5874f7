"""The label gate: its check, on every head and in merge queues, and when it reminds an author."""

from collections import defaultdict

from msgspec import Struct

from bot.commands.words import quote
from bot.concurrency import both, each
from bot.config.globs import matches
from bot.config.labels import Labels
from bot.config.model import CONFIG_PATH
from bot.domain.checks import GATE_CHECK
from bot.domain.pick_pulls import is_own_pick
from bot.domain.tasks import Task, sweep_gate
from bot.github.checks import CheckResult, Conclusion
from bot.github.credentials import Identity
from bot.github.errors import Refused
from bot.github.events import Event
from bot.github.labels import list_labels
from bot.github.limits import Priority
from bot.github.models import ChangedFile, GitRef, Pull, seconds
from bot.jobs.model import Lane
from bot.labels.reminder import reminder_text
from bot.runtime.configs import InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import listening_since
from bot.runtime.router import Router
from bot.store.records import Kind

router = Router()

CHECK_NAME = GATE_CHECK
# The reminder's subject and its jobs' key. Both are stored.
REMINDER, REMINDER_KEY = "label-nag", "nag:{number}"
# A pick gets its source's label once its fidelity check has run.
INHERIT_SECONDS = 30


class Head(Struct, frozen=True):
    number: int
    sha: str


# Hints at which PRs share a commit: GitHub's own lookup can miss those from forks.
HEADS = Kind("gate-head", Head, bucket=lambda head: head.sha, keep_days=400)
# The repository's labels that pass, as a sweep last saw them.
_PASSING = Kind("gate-labels", list[str])


@router.on("pull_request", "opened", "reopened", "synchronize", "ready_for_review", "edited")
@router.on("pull_request", "converted_to_draft", "labeled", "unlabeled", "closed")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config = event.pull_request, await ctx.config()
    if pull is None or (config and config.labels.mode == "off"):
        return []
    if event.action == "edited" and not (event.changes and event.changes.base):
        return []
    if event.action == "closed":
        sharers = await ctx.records.all(HEADS, bucket=pull.head.sha)
        if sharers == [Head(pull.number, pull.head.sha)]:
            return []
    relabelled = event.action in ("labeled", "unlabeled")
    if relabelled:
        irrelevant = config and event.label and not config.labels.passing([event.label.name])
        # Where we set a label ourselves, we have asked for the check already. With a person's
        # token, the sender may be that person.
        if irrelevant or (ctx.is_me(event.sender) and event.actor.is_bot):
            return []
    tasks = [check.task(sha=pull.head.sha, number=pull.number, relabelled=relabelled)]
    if event.before and not await ctx.records.get(HEADS, pull.number):
        # Another PR may have the commit that this one has left.
        tasks.append(check.task(sha=event.before, number=None))
    return tasks


@router.on("merge_group", "checks_requested")
async def on_merge_group(event: Event, ctx: RouteContext) -> list[Task]:
    group, config = event.merge_group, await ctx.config()
    if group is None or (config and config.labels.mode == "off"):
        return []
    return [check_queued.task(sha=group.head_sha, number=group.number)]


@router.on("check_run", "rerequested")
@router.on("check_suite", "rerequested")
async def on_rerun(event: Event, ctx: RouteContext) -> list[Task]:
    run = event.check_run or event.check_suite
    if run is None or (event.check_run and run.name != CHECK_NAME):
        return []
    return [check.task(sha=run.head_sha, number=run.number, rerun=True)]


@router.on("label", "edited", "deleted")
async def on_label_changed(event: Event, ctx: RouteContext) -> list[Task]:
    """Renaming or deleting a label changes PRs without an event for each."""
    renamed = event.changes.name if event.changes else None
    if event.label is None or (event.action == "edited" and renamed is None):
        return []
    names = [event.label.name, (renamed and renamed.was) or ""]
    config = await ctx.config()
    return [] if config and not config.labels.passing(names) else [sweep.task()]


@router.on_swept_pulls
async def check_changed(ctx: Context, pulls: list[Pull]) -> list[Task]:
    """Those whose check or reminder is not what their labels call for."""
    labels, tasks = await _rules(ctx), []
    if isinstance(labels, Labels) and labels.mode == "off":
        return []
    for pull in pulls:
        sha, number = pull.head.sha, pull.number
        known = await ctx.records.get(HEADS, number)
        is_new = seconds(pull.created_at) > await listening_since(ctx)
        if not pull.is_open:
            is_due = any(each.number != number for each in await ctx.records.all(HEADS, bucket=sha))
        elif isinstance(labels, InvalidConfig):
            is_due = known != Head(number, sha)
        else:
            is_due = not await ctx.checks.stands(sha, CHECK_NAME, _result(ctx, labels, [pull])) or (
                is_new
                and needs_label(pull, labels, ctx.me)
                and not pull.draft
                and not await ctx.comments.exists(number, REMINDER)
            )
        # A PR from before the installation is reminded only once something has happened on it.
        if is_due and (is_new or (known and known.sha != sha)):
            tasks.append(check.task(sha=sha, number=number, relabelled=bool(pull.labels)))
        elif is_due:
            tasks.append(check_quietly.task(sha=sha, number=number))
    return tasks


@router.on_sweep
async def follow_labels(ctx: Context, _since: float) -> list[Task]:
    labels = await _rules(ctx)
    if isinstance(labels, InvalidConfig) or labels.mode == "off":
        return []
    names = sorted(labels.passing([label.name for label in await list_labels(ctx.github)]))
    known = await ctx.records.get(_PASSING, "")
    if known != names:
        await ctx.enqueue(*([] if known is None else [sweep.task()]))
        await ctx.records.put(_PASSING, "", names)
    return []


@router.job("gate.check", key="gate:{sha}", priority=Priority.CHECK)
async def check(
    ctx: Context, *, sha: str, number: int | None, relabelled: bool = False, rerun: bool = False
) -> None:
    pull, labels = await _report(ctx, sha, number, rerun=rerun)
    if pull is None or labels is None:
        return
    tasks = []
    if not needs_label(pull, labels, ctx.me):
        if relabelled or await _may_have_reminder(ctx, pull):
            tasks.append(withdraw_reminder.task(number=pull.number))
    elif (
        pull.is_open
        and not pull.draft
        and (relabelled or not await ctx.comments.exists(pull.number, REMINDER))
    ):
        may_inherit = (await ctx.config()).picks.is_release_branch(pull.base.ref)
        grace = max(labels.grace_seconds, INHERIT_SECONDS * may_inherit)
        tasks.append(post_reminder.task(number=pull.number).after(grace))
    if relabelled and pull.is_open:
        queue = f"heads/gh-readonly-queue/{pull.base.ref}/pr-{pull.number}-"
        groups = await ctx.github.get("git/matching-refs/{ref}", list[GitRef], ref=queue)
        tasks += [check_queued.task(sha=each.object.sha, number=pull.number) for each in groups]
    await ctx.enqueue(*tasks)


async def _may_have_reminder(ctx: Context, pull: Pull) -> bool:
    """Also where the index has no word of one: it may be older than the database."""
    return (
        not is_own_pick(pull, ctx.me)
        and await ctx.comments.exists(pull.number, REMINDER) is not False
    )


@router.job(
    "gate.check_quietly",
    key="gate:{sha}",
    lane=Lane.BACKGROUND,
    priority=Priority.COSMETIC,
    silent=True,
)
async def check_quietly(ctx: Context, *, sha: str, number: int) -> None:
    """For a PR on which nothing has happened: it gets the check, and never a new comment."""
    # Hundreds come at once, and each would read its PR only to find that it must wait.
    await ctx.limiter.reserve(1, is_check=True)
    pull, labels = await _report(ctx, sha, number, rerun=False)
    passes = pull and labels and not needs_label(pull, labels, ctx.me)
    if pull and passes and await _may_have_reminder(ctx, pull):
        await ctx.enqueue(withdraw_reminder.task(number=number))


@router.job("gate.check_queued", key="gate:{sha}", priority=Priority.CHECK)
async def check_queued(ctx: Context, *, sha: str, number: int | None) -> None:
    """Without a PR's number this passes: each PR had to, before it entered the queue."""
    pulls = [await ctx.pull(number)] if number else []
    await _write(ctx, sha, pulls, await _rules(ctx), rerun=False)


@router.job(sweep_gate, key="gate-sweep", lane=Lane.BACKGROUND, priority=Priority.COSMETIC)
async def sweep(ctx: Context) -> None:
    """Check the open PRs, after an installation or a change of the rules."""
    labels = await _rules(ctx)
    by_head: dict[str, list[Pull]] = defaultdict(list)
    for pull in await ctx.github.all("pulls{?state}", Pull, state="open"):
        by_head[pull.head.sha].append(pull)
    tasks = []
    for sha, pulls in by_head.items():
        await _note_sharers(ctx, pulls)
        result = _result(ctx, labels, pulls) if isinstance(labels, Labels) else None
        if result and await ctx.checks.stands(sha, CHECK_NAME, result):
            continue
        tasks += [check_quietly.task(sha=sha, number=pull.number) for pull in pulls]
    await ctx.enqueue(*tasks)


@router.job("nag.post", key=REMINDER_KEY, priority=Priority.COSMETIC, silent=True)
async def post_reminder(ctx: Context, *, number: int) -> None:
    config, pull = await both(ctx.config(), ctx.pull(number))
    is_due = pull.is_open and not pull.draft and needs_label(pull, config.labels, ctx.me)
    if is_due and not await ctx.comments.exists(number, REMINDER):
        text = await reminder_text(ctx, config.labels, pull)
        await ctx.comments.put(number, REMINDER, text, once=True)


@router.job("nag.withdraw", key=REMINDER_KEY, silent=True)
async def withdraw_reminder(ctx: Context, *, number: int) -> None:
    # The label may be gone again by now, but then a new comment follows this.
    await ctx.comments.remove(number, REMINDER)


async def _report(
    ctx: Context, sha: str, number: int | None, *, rerun: bool
) -> tuple[Pull | None, Labels | None]:
    """Write the check on a commit. Gives the PR `number` as it now is, and the rules if valid."""
    labels = await _rules(ctx, fresh=rerun)
    is_off = isinstance(labels, Labels) and labels.mode == "off"
    # Only what the gate has left behind needs a look.
    if is_off and not await ctx.checks.exists(sha, CHECK_NAME):
        return None, None
    pulls = await _pulls_near(ctx, sha, number)
    own = pulls.get(number or 0)
    tasks = await _note_head(ctx, own, sha) if own else []
    on_commit = [pull for pull in pulls.values() if pull.is_open and pull.head.sha == sha]
    await _note_sharers(ctx, on_commit)
    if on_commit:
        await _write(ctx, sha, on_commit, labels, rerun=rerun)
    await ctx.enqueue(*tasks)
    return own, labels if isinstance(labels, Labels) else None


async def _pulls_near(ctx: Context, sha: str, number: int | None) -> dict[int, Pull]:
    """The PR in question, and all that may have this commit as their head."""
    try:
        listed = await ctx.github.all("commits/{sha}/pulls", Pull, sha=sha)
    except Refused as refusal:
        if refusal.status not in (404, 422):
            raise
        listed = []
    pulls = {pull.number: pull for pull in listed}

    async def add(numbers: set[int]) -> None:
        missing = sorted(numbers - {0} - pulls.keys())
        found = await each(ctx.github.find("pulls/{n}", Pull, n=n) for n in missing)
        pulls.update({pull.number: pull for pull in found if pull})

    await add({number or 0, *(head.number for head in await ctx.records.all(HEADS, bucket=sha))})
    is_ours = number in pulls and is_own_pick(pulls[number], ctx.me)
    if not is_ours and not await ctx.records.get(HEADS, number or 0):
        # It is new, or the database is.
        await add(await ctx.checks.pulls_on(sha, CHECK_NAME))
    return pulls


async def _note_sharers(ctx: Context, pulls: list[Pull]) -> None:
    """A head that is on record is left to the PR's own job, which follows its moves."""
    for pull in pulls:
        if not await ctx.records.get(HEADS, pull.number):
            await ctx.records.put(HEADS, pull.number, Head(pull.number, pull.head.sha))


async def _note_head(ctx: Context, pull: Pull, checked: str) -> list[Task]:
    """Record the PR's head. If it has moved, the commits at both ends need a look."""
    last = await ctx.records.get(HEADS, pull.number)
    tasks = []
    if last is None or last.sha != pull.head.sha:
        if last and last.sha != checked:
            sharers = await ctx.records.all(HEADS, bucket=last.sha)
            left = [head for head in sharers if head.number != pull.number]
            await ctx.enqueue(*(check_quietly.task(sha=h.sha, number=h.number) for h in left[:1]))
        await ctx.records.put(HEADS, pull.number, Head(pull.number, pull.head.sha))
    if pull.is_open and pull.head.sha != checked:
        tasks.append(check.task(sha=pull.head.sha, number=pull.number))
    return tasks


async def _write(
    ctx: Context, sha: str, pulls: list[Pull], labels: Labels | InvalidConfig, *, rerun: bool
) -> None:
    number, *sharers = [pull.number for pull in pulls] or [0]
    if isinstance(labels, Labels):
        found = _result(ctx, labels, pulls)
    else:
        found = await _result_without_config(ctx, labels, number)
    await ctx.checks.report(sha, CHECK_NAME, found, number=number, sharers=sharers, rerun=rerun)


async def _rules(ctx: Context, *, fresh: bool = False) -> Labels | InvalidConfig:
    config = await ctx.config_or_error(fresh=fresh)
    return config if isinstance(config, InvalidConfig) else config.labels


def _is_exempt(pull: Pull, labels: Labels, me: Identity) -> bool:
    author, login = pull.author, pull.author.login.casefold()
    ignored = {name.lstrip("@").casefold() for name in labels.ignore_authors}
    return (
        labels.mode == "off"
        or is_own_pick(pull, me)
        or (author.is_bot and labels.ignore_bots)
        or not ignored.isdisjoint({login, login.removesuffix("[bot]")})
        or not matches(pull.base.ref, labels.branches)
    )


def needs_label(pull: Pull, labels: Labels, me: Identity) -> bool:
    return not _is_exempt(pull, labels, me) and not labels.passing(pull.label_names)


def _result(ctx: Context, labels: Labels, pulls: list[Pull]) -> CheckResult:
    """A check belongs to the commit, so it passes only if every PR with that head does."""
    if missing := sorted(pull.number for pull in pulls if needs_label(pull, labels, ctx.me)):
        summary = ctx.render(
            "labels/messages:check_missing",
            labels=labels,
            example=quote(labels.none_label),
            shared=missing if len(pulls) > 1 else [],
        )
        conclusion: Conclusion = "failure" if labels.mode == "require" else "neutral"
        return CheckResult(conclusion, f'Needs a "{labels.prefix}" label', summary)
    if not all(_is_exempt(pull, labels, ctx.me) for pull in pulls):
        return CheckResult("success", "Labelled", ctx.render("labels/messages:check_passed"))
    return CheckResult("success", "No label needed", ctx.render("labels/messages:check_exempt"))


async def _result_without_config(ctx: Context, error: InvalidConfig, number: int) -> CheckResult:
    """Nothing passes by a guess at the rules, but the PR that fixes them must be able to merge."""
    files = await ctx.github.all("pulls/{n}/files", ChangedFile, n=number)
    fixes = error.origin == ctx.repo.full_name and any(f.filename == CONFIG_PATH for f in files)
    summary = ctx.render("labels/messages:check_invalid_config", error=error, fixes=fixes)
    return CheckResult("neutral" if fixes else "failure", f"{CONFIG_PATH} is invalid", summary)
