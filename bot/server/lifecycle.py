"""Installations and repositories that come and go, and config files that change."""

from contextlib import suppress

from bot.config.model import CONFIG_PATH, MISNAMED_PATH
from bot.core.configs import OWNER_REPOSITORY, InvalidConfig
from bot.core.context import Context, Intake
from bot.core.feature import Feature
from bot.core.task import Task
from bot.github.checks import Verdict
from bot.github.errors import Refused
from bot.github.events import Event, repo_ref
from bot.github.models import Repository
from bot.jobs.model import Lane
from bot.store import cleanup

feature = Feature()

CONFIG_CHECK = "Pickwick config"
# A push event lists no more commits than this.
_MOST_LISTED_COMMITS = 2048
# What gives the PRs that are open already their checks.
_SWEEPS = [Task("gate.sweep"), Task("fidelity.sweep")]


@feature.on("installation", "created", "unsuspend", "new_permissions_accepted")
@feature.on("installation_repositories", "added")
async def on_installed(event: Event, intake: Intake) -> list[Task]:
    intake.services.app.discard_tokens(intake.repo.installation)
    return [scan.task(only=[added.id for added in event.repositories_added])]


@feature.on("installation", "deleted")
async def on_uninstalled(event: Event, intake: Intake) -> list[Task]:
    return [forget.task(repo_id=None)]


@feature.on("installation_repositories", "removed")
@feature.on("repository", "deleted")
async def on_removed(event: Event, intake: Intake) -> list[Task]:
    gone = [event.repository] if event.action == "deleted" else event.repositories_removed
    installation = repo_ref(intake.repo.installation, None)
    return [forget.task(repo_id=each.id).within(installation) for each in gone if each]


@feature.on("push")
async def on_push(event: Event, intake: Intake) -> list[Task]:
    if event.pushed_branch != intake.repo.default_branch or event.deleted:
        return []
    written = {path for commit in event.commits for path in commit.added + commit.modified}
    touched = written.union(*(commit.removed for commit in event.commits))
    unlisted = event.forced or len(event.commits) >= _MOST_LISTED_COMMITS
    if not unlisted and touched.isdisjoint((CONFIG_PATH, MISNAMED_PATH)):
        return []
    return [reread_config.task(sha=event.after, misnamed=MISNAMED_PATH in written)]


@feature.job("installation.scan", key="installation", lane=Lane.BACKGROUND)
async def scan(ctx: Context, *, only: list[int]) -> None:
    repositories = await _installed(ctx)
    await ctx.enqueue(
        *(
            sweep.within(repo_ref(ctx.repo.installation, repository))
            for repository in repositories
            for sweep in _SWEEPS
            if not repository.archived and (not only or repository.id in only)
        )
    )


@feature.job("installation.forget", key="installation", lane=Lane.BACKGROUND)
async def forget(ctx: Context, *, repo_id: int | None) -> None:
    installation = ctx.repo.installation
    ctx.services.app.discard_tokens(installation)
    # An installation's id is never used again, but a repository may be back by now.
    with suppress(Refused):
        if repo_id and repo_id in {repository.id for repository in await _installed(ctx)}:
            return
    await ctx.services.git.forget(installation, repo_id)
    await cleanup.forget(ctx.services.database, installation, repo_id)


@feature.job("config.reread", key="config")
async def reread_config(ctx: Context, *, sha: str, misnamed: bool) -> None:
    sweeps = _SWEEPS
    if ctx.repo.full_name.endswith(f"/{OWNER_REPOSITORY}"):
        await ctx.services.configs.forget(ctx.repo.installation)
        sweeps = [scan.task(only=[]).within(repo_ref(ctx.repo.installation, None))]
    problem = ctx.render("server/messages:misnamed") if misnamed else ""
    config = await ctx.config_or_error(fresh=True)
    if isinstance(config, InvalidConfig):
        problem = ctx.render("server/messages:invalid", error=config)
    await ctx.enqueue(*sweeps)
    if problem:
        await ctx.checks.report(sha, CONFIG_CHECK, Verdict("failure", "Not in force", problem))


async def _installed(ctx: Context) -> list[Repository]:
    return await ctx.github.all("/installation/repositories", Repository, within="repositories")
