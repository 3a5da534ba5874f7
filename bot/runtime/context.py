"""All that a handler can reach."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from bot.config.model import Config
from bot.domain.tasks import Task
from bot.git.cache import GitCache
from bot.git.errors import AuthFailed, GitError, PushRefused, TooLarge
from bot.git.remote import Remote, RemoteRepo
from bot.github.checks import Checks
from bot.github.client import GitHub
from bot.github.comments import Comments
from bot.github.credentials import Account, Identity, Token
from bot.github.events import Event
from bot.github.limits import Budgets, Limiter, OverBudget, Priority
from bot.github.models import Pull, Repository, User, seconds
from bot.github.recent import RecentChanges
from bot.jobs.model import Permanent, RetryAfter, Transient
from bot.jobs.queue import Queue
from bot.runtime import messages
from bot.runtime.configs import Configs, InvalidConfig
from bot.store.database import Database
from bot.store.grouped import GroupedChanges
from bot.store.records import Records
from bot.store.refs import ReplyTarget, RepoRef
from bot.store.spending import Need, Spender

if TYPE_CHECKING:
    from bot.runtime.router import Router


@dataclass(frozen=True)
class Services:
    """What a process has one of."""

    database: Database
    queue: Queue
    account: Account
    budgets: Budgets
    configs: Configs
    git: GitCache
    mentions: tuple[str, ...]
    router: "Router"
    started_at: float
    # The database lasts for one event, and no event tells of the bot's own writes.
    is_temporary: bool = False

    def was_running_at(self, timestamp: str) -> bool:
        """If so, the database knows all that the bot has done about what happened then."""
        return seconds(timestamp) >= int(self.started_at)

    @cached_property
    def _grouped(self) -> GroupedChanges:
        return GroupedChanges(self.database)

    def recent_changes(self, repo: RepoRef) -> RecentChanges:
        return RecentChanges(self._grouped, repo)

    async def enqueue(
        self,
        tasks: Iterable[Task],
        repo: RepoRef,
        delivery: str | None = None,
        outsider: bool = False,
    ) -> None:
        if jobs := self.router.jobs_for(tasks, repo, outsider):
            await self.queue.add(jobs, delivery=delivery)


@dataclass(frozen=True)
class RouteContext:
    """What a route knows without asking GitHub."""

    services: Services
    repo: RepoRef

    @property
    def records(self) -> Records:
        return Records(self.services.database, self.repo)

    @property
    def me(self) -> Identity | None:
        """None only while GitHub has been out of reach since the start."""
        return self.services.account.known_identity

    def is_me(self, user: User | None) -> bool:
        return self.me is not None and self.me.is_me(user)

    async def config(self) -> Config | None:
        """The config as last read. None if that is unknown or invalid: then keep the event."""
        return await self.services.configs.last_known(self.repo)

    async def trunk(self) -> str | None:
        """None while the config is unknown: then keep the event."""
        config = await self.config()
        return config.trunk if config else None

    async def may_be_trunk(self, branch: str) -> bool:
        return bool(branch) and await self.trunk() in (branch, None)

    async def may_be_release_branch(self, branch: str) -> bool:
        config = await self.config()
        return config is None or config.picks.is_release_branch(branch)


@dataclass(frozen=True)
class Context:
    services: Services
    repo: RepoRef
    me: Identity
    priority: Priority
    spender: Spender
    delivery: str | None = None
    reply_to: ReplyTarget | None = None
    outsider: bool = False
    # `repo` is from an event, and the default branch may have been renamed since.
    repo_may_be_old: bool = True

    @property
    def limiter(self) -> Limiter:
        priority = self.priority.for_outsider if self.outsider else self.priority
        return Limiter(self.services.budgets, self.spender, priority)

    @cached_property
    def github(self) -> GitHub:
        recent = self.services.recent_changes(self.repo)
        return self.services.account.client(self.repo, self.limiter, recent)

    @property
    def records(self) -> Records:
        return Records(self.services.database, self.repo, of_job=True)

    @property
    def comments(self) -> Comments:
        clock, is_temporary = self.services.database.clock, self.services.is_temporary
        return Comments(self.github, self.me, self.records, clock, is_temporary)

    @property
    def checks(self) -> Checks:
        clock, is_temporary = self.services.database.clock, self.services.is_temporary
        return Checks(self.github, self.records, clock, is_temporary)

    @property
    def name(self) -> str:
        """What our examples call the bot."""
        return next(iter(self.services.mentions), self.me.slug)

    def now(self) -> float:
        return self.services.database.clock.now()

    def render(self, message: str, /, **values: object) -> str:
        return messages.render(message, self.name, **values)

    def pull_url(self, number: int) -> str:
        return f"{self.repo.html_url}/pull/{number}"

    async def config(self, *, fresh: bool = False) -> Config:
        """Raises InvalidConfig. Ask for a `fresh` one before you decide who may do what."""
        return await self.services.configs.load(self.repo, self.github, fresh=fresh)

    async def config_or_error(self, *, fresh: bool = False) -> Config | InvalidConfig:
        """For work that has something to do under an invalid file too."""
        try:
            return await self.config(fresh=fresh)
        except InvalidConfig as error:
            return error

    async def config_or_defaults(self) -> Config:
        """For work that grants nothing, and must go on while the config is invalid."""
        config = await self.config_or_error()
        if isinstance(config, InvalidConfig):
            return Config().for_repository(self.repo.default_branch)
        return config

    async def trunk(self) -> str:
        """The branch where work lands. Under an invalid config, that is the default branch."""
        return (await self.config_or_defaults()).trunk

    async def pull(self, number: int) -> Pull:
        return await self.github.get("pulls/{number}", Pull, number=number)

    async def spend_quota(self, user: str) -> None:
        """Count a command against a person's quota, or raise OverBudget."""
        quota = self.services.budgets.quota(f"user:{user}")
        if wait := await self.spender.spend(quota):
            reason = f"people without triage rights get {quota.limit} commands an hour"
            raise OverBudget(wait, reason, Need((quota,)))

    async def enqueue(self, *tasks: Task) -> None:
        await self.services.enqueue(tasks, self.repo, self.delivery, self.outsider)

    async def opened(self, pull: Pull) -> None:
        """GitHub tells an App of a PR that it has opened. A token has to tell itself."""
        if isinstance(self.services.account, Token):
            event = Event("opened", pull_request=pull, sender=pull.user)
            ctx = RouteContext(self.services, self.repo)
            await self.enqueue(*await self.services.router.route("pull_request", event, ctx))

    @asynccontextmanager
    async def git(self) -> AsyncIterator[RemoteRepo]:
        """The repository's objects, fetched as questions need them. Use it in the GIT lane."""
        credentials = self.services.account.credentials(self.repo)
        token, opened_at = await credentials.token(), self.now()
        remote = Remote(self.repo.clone_url, token, self.repo.installation, self.repo.id)
        try:
            async with self.services.git.open(remote) as repo:
                repo.default_branch = self.repo.default_branch if self.repo_may_be_old else ""
                await self._require_trunk(repo)
                yield repo
        except TooLarge as error:
            raise Permanent(f"This is past a limit of Pickwick's: {error}.") from None
        except PushRefused as error:
            raise Permanent(f"GitHub refused the push: {error}") from None
        except GitError as error:
            if isinstance(error, AuthFailed):
                new_tokens = self.services.account.connection.new_tokens
                if await new_tokens.wait_if_new(token, opened_at):
                    raise RetryAfter(0, "git does not know the new token yet") from None
                credentials.rejected(token, {})
                # Git cannot tell an expired token from a repository that is gone; the API can.
                await self.github.get("", Repository)
            raise Transient(f"git failed: {error}") from None

    async def _require_trunk(self, repo: RemoteRepo) -> None:
        """No question about history has an answer without it. A default branch always exists."""
        config = await self.services.configs.last_known(self.repo)
        trunk = config.trunk if config else self.repo.default_branch
        if trunk != self.repo.default_branch and trunk not in await repo.branches(trunk):
            raise await self.services.configs.missing_trunk(self.repo, trunk)
