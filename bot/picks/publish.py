"""From a plan to an open PR, in steps that a crash or a lost reply can interrupt anywhere."""

from functools import partial

from bot.config.picks import USUAL_TITLE, Picks
from bot.domain.pick_pulls import branch_address, branch_name, marker_line
from bot.domain.picks import PICKS, Pick
from bot.domain.requests import PendingRequest
from bot.git.commit import Commit
from bot.git.errors import PushRefused
from bot.git.remote import RemoteRepo
from bot.git.repo import Repo
from bot.github.credentials import Token
from bot.github.errors import Refused
from bot.github.models import GitObject, GitRef, Pull
from bot.github.writes import Post, once
from bot.jobs.model import Permanent, Transient
from bot.picks.description import Publication, Wording, co_author_lines, pull_body
from bot.picks.own_pull import (
    Record,
    delete_unopened,
    discard_unopened,
    find_own_pull,
    pending_pull,
)
from bot.picks.planning import git_identity
from bot.runtime.context import Context

MAX_BRANCH_NAMES = 10


class PushBlocked(Permanent):
    """GitHub refused the push or the PR, for a reason that an admin can remove."""

    def __init__(self, refusal: PushRefused) -> None:
        what = "pull request" if refusal.kind == "opening" else "push"
        super().__init__(f"GitHub refused the {what}: {refusal.detail}")
        self.kind = refusal.kind
        self.detail = refusal.detail


def publishing_writes(rules: Picks, change: Publication) -> int:
    """The PR, and through the API also each commit and the branch."""
    return 1 + (len(change.sources) + 1 if rules.verified else 0)


async def publish(
    record: Record,
    repo: RemoteRepo,
    rules: Picks,
    source: Pull,
    asked: PendingRequest,
    change: Publication,
) -> Pull:
    pick, head = record.pick, change.head
    contents = change.contents
    try:
        if rules.verified:
            verify = partial(_verified_head, record.ctx, repo, head, change.onto)
            head = await once(record.ctx.records, f"verified:{head}", verify)
        is_repeat = pick.opening and head in pick.pushed
        for branch in await _branch_names(record, rules):
            await record.apply(Pick.pushing, asked, source.title, branch, head, contents)
            is_pushed = is_repeat and await repo.tip(branch) == head
            if is_pushed or await _push(record, repo, head, through_api=rules.verified):
                return await _open(record, rules, source, change)
            if taken_by := await find_own_pull(record):
                return taken_by
            if await _discard_abandoned(record, repo) and await _push(
                record, repo, head, through_api=rules.verified
            ):
                return await _open(record, rules, source, change)
    except PushRefused as refusal:
        raise PushBlocked(refusal) from None
    raise Permanent(f"{MAX_BRANCH_NAMES} branches such as {record.pick.branch} exist. Delete some.")


async def _branch_names(record: Record, rules: Picks) -> list[str]:
    """A branch that was named before the template changed comes first: it may have our PR."""
    pick = await record.ctx.records.get(PICKS, record.pick.key) or record.pick
    attempts = range(1, MAX_BRANCH_NAMES + 1)
    names = [branch_name(pick.source, pick.target, each, rules.branch_name) for each in attempts]
    is_begun = pick.branch and (pick.opening or not (pick.pull or pick.earlier_pull))
    return [pick.branch, *names] if is_begun and pick.branch not in names else names


async def _push(record: Record, repo: Repo, head: str, *, through_api: bool) -> bool:
    async def create() -> bool:
        if through_api:
            return await _create_verified_branch(record.ctx, record.pick.branch, head)
        return await repo.create_branch(record.pick.branch, head)

    if await create():
        return True
    # An interrupted try may have pushed this pick on an older tip.
    return len(record.pick.pushed) > 1 and await discard_unopened(record, repo) and await create()


async def _discard_abandoned(record: Record, repo: Repo) -> bool:
    """A branch with no open PR, whose tip is the bot's own work: a lost database has left it."""
    ctx, branch = record.ctx, record.pick.branch
    tip = await repo.tip(branch)
    if tip is None:
        return True
    # Other workflows commit under a token's login too, and a template can give their names.
    if isinstance(ctx.services.account, Token) and not branch_address(branch):
        return False
    commit, me = (
        await repo.commit(tip),
        git_identity(await ctx.services.account.bot_user(ctx.github)),
    )
    # GitHub is the committer of the commits that it signs for the bot.
    is_ours = commit.committer.email == me.email or (
        commit.author.email == me.email and commit.committer.name == "GitHub"
    )
    return ctx.me.is_bot and is_ours and await delete_unopened(record, repo, tip)


async def _open(record: Record, rules: Picks, source: Pull, change: Publication) -> Pull:
    pick = record.pick
    wording = Wording.of(rules, pick.target, change.sources, source)
    marker = marker_line(pick, "" if rules.title == USUAL_TITLE else wording.plain_title)
    content: dict[str, object] = {
        "title": wording.title,
        "body": f"{marker}\n{pull_body(pick, change, wording)}",
        "head": pick.branch,
        "base": pick.target,
        "draft": pick.is_unfinished,
    }
    try:
        pull = await _create(record, content)
    except Refused as refusal:
        # GitHub allows one open PR per branch, which is what makes a repeat safe.
        if "already exists" in refusal.message:
            if existing := await find_own_pull(record):
                return existing
            raise Transient(f"GitHub does not list the PR yet. {refusal}") from None
        if "not permitted to create or approve" in refusal.message:
            raise PushBlocked(PushRefused("opening", refusal.message)) from None
        if "Draft pull requests are not supported" not in refusal.message:
            raise
        # The fidelity check still fails until the conflicts are resolved.
        pull = await _create(record, content | {"draft": False})
    await record.apply(Pick.opened, pull.number)
    return pull


async def _create(record: Record, content: dict[str, object]) -> Pull:
    pending = await pending_pull(record)
    async with pending.writing("pull"):
        pull = await record.ctx.github.write("POST", "pulls", content, Pull)
    await pending.save(Post())
    return pull


async def _verified_head(ctx: Context, repo: RemoteRepo, head: str, onto: str) -> str:
    """Have GitHub make the commits from `onto` to `head` again, with the same trees.

    It signs only the commits that it makes, with the App as author:
    https://docs.github.com/authentication/managing-commit-signature-verification
    """
    commits: list[Commit] = []
    while (sha := commits[0].parents[0] if commits else head) != onto:
        commits.insert(0, await repo.commit(sha))
    parent = onto
    async with repo.uploaded(head):
        for commit in commits:
            credit = co_author_lines(commit.people)[:1]
            lines = [commit.message.rstrip(), *(c for c in credit if c not in commit.message)]
            content = {"message": "\n".join(lines) + "\n", "tree": commit.tree, "parents": [parent]}
            create = partial(_create_commit, ctx, content)
            parent = await once(ctx.records, f"commit:{commit.id}:{parent}", create)
    return parent


async def _create_commit(ctx: Context, content: object) -> str:
    return (await ctx.github.write("POST", "git/commits", content, GitObject)).sha


async def _create_verified_branch(ctx: Context, branch: str, head: str) -> bool:
    """False, and nothing changed, if the branch exists at another commit."""
    try:
        await ctx.github.send("POST", "git/refs", {"ref": f"refs/heads/{branch}", "sha": head})
    except Refused as refusal:
        if "rule violations" in refusal.message:
            raise PushRefused("ruleset", refusal.message) from None
        if "already exists" not in refusal.message:
            raise
        found = await ctx.github.get("git/ref/heads/{branch}", GitRef, branch=branch)
        return found.object.sha == head
    return True
