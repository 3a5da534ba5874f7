"""Keep the check, the label and the comment true, and take signatures."""

from msgspec import Struct

from bot.cla import signatures
from bot.cla.people import Person, people_behind
from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.replies import answer
from bot.concurrency import each
from bot.config.cla import CLA
from bot.domain.checks import CLA_CHECK
from bot.domain.tasks import Task, sweep_cla
from bot.github import markers
from bot.github.checks import CheckResult
from bot.github.events import Event
from bot.github.labels import add_labels, remove_label
from bot.github.limits import Priority
from bot.github.models import Comment, Pull, seconds
from bot.jobs.model import Lane
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import listening_since
from bot.runtime.past_configs import config_at
from bot.runtime.router import Router
from bot.store.records import Kind

router = Router()

# One key for a repository: a check that read the signatures earlier must not be written later.
KEY = SUBJECT = "cla"
# A comment that is handled later may have been written for another agreement.
_PROMPT_SECONDS = 60


class Seen(Struct, frozen=True):
    """A PR's last check. It only saves calls."""

    state: str
    missing: list[int]


_SEEN = Kind("cla", Seen, keep_days=400)
# By commit. A re-run's event does not tell a merge group from a PR's former head.
_QUEUED = Kind("cla-queued", bool, keep_days=30)


def _state(cla: CLA, pull: Pull) -> str:
    return markers.digest(f"{cla} {pull.head.sha} {pull.base.ref}")


async def _is_off(ctx: RouteContext) -> bool:
    config = await ctx.config()
    return config is not None and not config.cla.document


async def _rules(ctx: Context) -> CLA:
    """Off under an invalid config, so a required check waits. The file's repair brings a sweep."""
    return (await ctx.config_or_defaults()).cla


@router.on("pull_request", "opened", "reopened", "synchronize", "edited", "closed")
@router.on("pull_request", "labeled", "unlabeled")
async def on_pull(event: Event, ctx: RouteContext) -> list[Task]:
    pull, config = event.pull_request, await ctx.config()
    if pull is None or await _is_off(ctx):
        return []
    if event.action == "edited" and not (event.changes and event.changes.base):
        return []
    if event.label:
        is_ours = config is None or event.label.name.casefold() == config.cla.label.casefold()
        if not is_ours or (ctx.is_me(event.sender) and event.actor.is_bot):
            return []
    # Another PR may have the commit that this one has left.
    left = [check.task(sha=event.before, number=0)] if event.before else []
    return [check.task(sha=pull.head.sha, number=pull.number), *left]


@router.on("merge_group", "checks_requested")
async def on_merge_group(event: Event, ctx: RouteContext) -> list[Task]:
    if (group := event.merge_group) is None or await _is_off(ctx):
        return []
    return [check.task(sha=group.head_sha, number=group.number or 0, queued=True)]


@router.on("check_run", "rerequested")
@router.on("check_suite", "rerequested")
async def on_rerun(event: Event, ctx: RouteContext) -> list[Task]:
    run = event.check_run or event.check_suite
    if run is None or (event.check_run and run.name != CLA_CHECK) or await _is_off(ctx):
        return []
    return [check.task(sha=run.head_sha, number=run.number or 0, rerun=True)]


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    """Someone has added or removed signatures by hand."""
    is_by_hand = not (ctx.is_me(event.sender) and event.actor.is_bot)
    is_due = event.pushed_branch == signatures.BRANCH and is_by_hand
    return [sweep.task(everything=True)] if is_due else []


@router.on_swept_pulls
async def find_changed(ctx: Context, pulls: list[Pull]) -> list[Task]:
    cla = await _rules(ctx)
    return [
        check_quietly.task(
            sha=pull.head.sha,
            number=pull.number,
            may_comment=seconds(pull.created_at) > await listening_since(ctx),
        )
        for pull in pulls
        if cla.document and pull.is_open and await _is_due(ctx, cla, pull)
    ]


@router.job(sweep_cla, key="cla-sweep", lane=Lane.BACKGROUND, silent=True)
async def sweep(ctx: Context, *, signer: int = 0, everything: bool = False) -> None:
    """After a signature, an installation or a change of the rules."""
    if (cla := await _rules(ctx)).document:
        pulls = await ctx.github.all("pulls{?state}", Pull, state="open")
        due = [pull for pull in pulls if everything or await _is_due(ctx, cla, pull, signer)]
        await ctx.enqueue(*(check_quietly.task(sha=p.head.sha, number=p.number) for p in due))


async def _is_due(ctx: Context, cla: CLA, pull: Pull, signer: int = 0) -> bool:
    seen = await ctx.records.get(_SEEN, pull.number)
    if signer:
        # An address that had no account may be the signer's by now.
        return bool({signer, 0} & set(seen.missing)) if seen else not _has_label(cla, pull)
    return (
        not seen or seen.state != _state(cla, pull) or _has_label(cla, pull) == bool(seen.missing)
    )


def _has_label(cla: CLA, pull: Pull) -> bool:
    return cla.label.casefold() in map(str.casefold, pull.label_names)


@router.job(
    "cla.check_quietly", key=KEY, lane=Lane.BACKGROUND, priority=Priority.COSMETIC, silent=True
)
async def check_quietly(ctx: Context, *, sha: str, number: int, may_comment: bool = False) -> None:
    """For a PR on which nothing has happened."""
    await ctx.limiter.reserve(1, is_check=True)
    await check.handler(ctx, sha=sha, number=number, may_comment=may_comment)


@router.job("cla.check", key=KEY, priority=Priority.CHECK, silent=True)
async def check(
    ctx: Context,
    *,
    sha: str,
    number: int,
    queued: bool = False,
    rerun: bool = False,
    may_comment: bool = True,
) -> None:
    """A check belongs to the commit, so it passes only if every PR with that head does."""
    if not (cla := await _rules(ctx)).document:
        return None
    if queued:
        await ctx.records.put(_QUEUED, sha, True)
    queued = queued or (rerun and bool(await ctx.records.get(_QUEUED, sha)))
    numbers = sorted({number, *await ctx.checks.pulls_on(sha, CLA_CHECK)} - {0})
    found = await each(ctx.github.find("pulls/{n}", Pull, n=n) for n in numbers)
    near = [pull for pull in found if pull and pull.is_open]
    # A merge group's commit is no PR's head.
    pulls = [pull for pull in near if pull.head.sha == sha] or (near if queued else [])
    if not queued:
        moved = [pull for pull in near if pull.number == number and pull.head.sha != sha]
        await ctx.enqueue(*(check.task(sha=pull.head.sha, number=number) for pull in moved))
        if not pulls:
            return None
    if not pulls:
        result = CheckResult("failure", "No PR", ctx.render("cla/messages:no_pull"))
        return await ctx.checks.report(sha, CLA_CHECK, result, number=number)
    first, *sharers = [pull.number for pull in pulls]
    missing: dict[int, list[Person]] = {}
    try:
        signed = await signatures.signers(ctx.github, cla)
    except signatures.Unreadable as error:
        text = ctx.render("cla/messages:unreadable", cause=str(error))
        result = CheckResult("failure", "The signatures cannot be read", text)
    else:
        for pull in pulls:
            people = await people_behind(ctx, pull)
            missing[pull.number] = sorted(p for p in people if _must_sign(cla, signed, p))
        everyone = sorted({person for people in missing.values() for person in people})
        text = ctx.render("cla/messages:check", cla=cla, people=everyone, numbers=list(missing))
        result = CheckResult("failure", "Not signed", text)
        result = result if everyone else CheckResult("success", "Signed", text)
    await ctx.checks.report(sha, CLA_CHECK, result, number=first, sharers=sharers, rerun=rerun)
    for pull in pulls:
        if pull.number in missing and pull.head.sha == sha:
            await _tell(ctx, cla, pull, missing[pull.number], may_comment and pull.number == number)
        elif pull.head.sha == sha and _has_label(cla, pull):
            await remove_label(ctx.github, ctx.records, pull.number, cla.label)


def _must_sign(cla: CLA, signed: set[int], person: Person) -> bool:
    login, exempt = person.name.casefold(), {name.lstrip("@").casefold() for name in cla.exempt}
    is_exempt = login in exempt or (cla.exempt_bots and person.is_bot)
    return not person.id or not (person.id in signed or is_exempt)


async def _tell(ctx: Context, cla: CLA, pull: Pull, missing: list[Person], may_post: bool) -> None:
    number = pull.number
    if missing:
        if _has_label(cla, pull):
            await remove_label(ctx.github, ctx.records, number, cla.label)
        if may_post or await ctx.comments.exists(number, SUBJECT):
            text = ctx.render("cla/messages:missing", cla=cla, missing=missing)
            await ctx.comments.put(number, SUBJECT, text)
    else:
        await add_labels(ctx.github, number, [] if _has_label(cla, pull) else [cla.label])
        await ctx.comments.remove(number, SUBJECT)
    await ctx.records.put(_SEEN, number, Seen(_state(cla, pull), [p.id for p in missing]))


async def _sign(call: CommandContext) -> None:
    cla, (kind, _, comment_id) = call.config.cla, call.origin.id.partition(":")
    if not cla.document:
        return call.explain("cla/messages:turned_off")
    if kind != "comment":
        return call.explain("cla/messages:in_a_review")
    # The command is its editor's, who need not be the comment's author.
    comment = await call.ctx.github.find("issues/comments/{id}", Comment, id=comment_id)
    if comment is None or comment.author.login != call.user:
        return call.explain("cla/messages:not_their_comment")
    if (at := call.origin.said_at) and call.ctx.now() - seconds(at) > _PROMPT_SECONDS:
        then = await config_at(call.ctx, at)
        if then is None or (then.cla.document, then.cla.version) != (cla.document, cla.version):
            return call.explain("cla/messages:changed_since", cla=cla)
    details: dict[str, object] = {
        "name": call.user,
        "document": cla.document,
        "created_at": call.origin.said_at,
        "comment_id": comment.id,
        "comment_url": comment.html_url,
    }
    task = sign.task(
        number=call.number, account=comment.author.id, version=cla.version, details=details
    )
    call.later(task, call.reply_to("sign"), "cla/messages:signing")


@router.job("cla.sign", key=KEY, priority=Priority.COMMAND)
async def sign(
    ctx: Context, *, number: int, account: int, version: str, details: dict[str, object]
) -> None:
    assert ctx.reply_to
    await signatures.add(ctx.github, account, version, details)
    here = await ctx.github.find("pulls/{n}", Pull, n=number)
    checks = [check.task(sha=here.head.sha, number=number)] if here else []
    await ctx.enqueue(*checks, sweep.task(signer=account).after(1))
    text = ctx.render("cla/messages:signed", version=version, details=details)
    await answer(ctx, ctx.reply_to, text)


SIGN = Command("sign", "Sign the contributor licence agreement, for yourself.", _sign)
