"""Installations and repositories that come and go, and config files that change."""

from contextlib import suppress

from bot.config.model import CONFIG_PATH, MISNAMED_PATH
from bot.domain.checks import CONFIG_CHECK
from bot.domain.tasks import (
    FULL_CHECKS,
    Task,
    review_release,
    sweep_repository,
)
from bot.github.checks import CheckResult
from bot.github.errors import Refused
from bot.github.events import Event, repo_ref
from bot.jobs.model import Lane
from bot.runtime.configs import OWNER_REPOSITORY, InvalidConfig
from bot.runtime.context import Context, RouteContext
from bot.runtime.installations import SCANNED, installed, listen_from, repositories_in_use
from bot.runtime.router import Router
from bot.store import cleanup
from bot.store.records import Records
from bot.store.refs import RepoRef

router = Router()


@router.on("installation", "created", "unsuspend", "new_permissions_accepted")
@router.on("installation_repositories", "added")
async def on_installed(event: Event, ctx: RouteContext) -> list[Task]:
    ctx.services.account.discard_tokens(ctx.repo.installation)
    only = [added.id for added in event.repositories_added]
    if event.action == "added":
        # The installation's own date says nothing of a repository that joins it later.
        for repo_id in only:
            added = RepoRef(ctx.repo.installation, repo_id)
            await listen_from(
                Records(ctx.services.database, added), ctx.services.database.clock.now()
            )
    return [scan.task(only=only)]


@router.on("installation", "deleted")
async def on_uninstalled(event: Event, ctx: RouteContext) -> list[Task]:
    return [forget.task(repo_id=None)]


@router.on("installation_repositories", "removed")
@router.on("repository", "deleted")
async def on_removed(event: Event, ctx: RouteContext) -> list[Task]:
    gone = [event.repository] if event.action == "deleted" else event.repositories_removed
    installation = repo_ref(ctx.repo.installation, None)
    return [forget.task(repo_id=each.id).within(installation) for each in gone if each]


@router.on("push")
async def on_push(event: Event, ctx: RouteContext) -> list[Task]:
    if event.pushed_branch != ctx.repo.default_branch or event.deleted:
        return []
    written = {path for commit in event.commits for path in commit.added + commit.modified}
    touched = event.pushed_paths
    if touched is not None and touched.isdisjoint((CONFIG_PATH, MISNAMED_PATH)):
        return []
    return [reread_config.task(sha=event.after, misnamed=MISNAMED_PATH in written)]


@router.job("installation.scan", key="installation", lane=Lane.BACKGROUND)
async def scan(ctx: Context, *, only: list[int]) -> None:
    repos = [each for each in await repositories_in_use(ctx) if not only or each.id in only]
    for repo in repos:
        await Records(ctx.services.database, repo).put(SCANNED, "", True)
    tasks = (*FULL_CHECKS, sweep_repository.task(), review_release.task(branch=""))
    await ctx.enqueue(*(task.within(repo) for repo in repos for task in tasks))


@router.job("installation.forget", key="installation", lane=Lane.BACKGROUND)
async def forget(ctx: Context, *, repo_id: int | None) -> None:
    installation = ctx.repo.installation
    ctx.services.account.discard_tokens(installation)
    # An installation's id is never used again, but a repository may be back by now.
    with suppress(Refused):
        if repo_id and repo_id in {repository.id for repository in await installed(ctx)}:
            return
    await ctx.services.git.forget(installation, repo_id)
    await cleanup.forget(ctx.services.database, installation, repo_id)


@router.job("config.reread", key="config")
async def reread_config(ctx: Context, *, sha: str, misnamed: bool) -> None:
    sweeps = list(FULL_CHECKS)
    if ctx.repo.full_name.endswith(f"/{OWNER_REPOSITORY}"):
        await ctx.services.configs.forget(ctx.repo.installation)
        sweeps = [scan.task(only=[]).within(repo_ref(ctx.repo.installation, None))]
    problem = ctx.render("runtime/messages:misnamed") if misnamed else ""
    config = await ctx.config_or_error(fresh=True)
    if isinstance(config, InvalidConfig):
        problem = ctx.render("runtime/messages:invalid", error=config)
    await ctx.enqueue(*sweeps, review_release.task(branch=""))
    if problem:
        await ctx.checks.report(sha, CONFIG_CHECK, CheckResult("failure", "Not in force", problem))
