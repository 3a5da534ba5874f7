"""Handle the event of a workflow's run, and report on it."""

import asyncio
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import sqlalchemy as sa

from bot.action.state import Busy, State
from bot.action.work import SWEEPS, OutOfTime, Work
from bot.clock import Clock
from bot.github.events import Event, decode_event, repo_ref
from bot.github.limits import Priority
from bot.github.models import Repository
from bot.github.writes import LATE_WRITE_SECONDS, POSTS
from bot.jobs import ledger
from bot.jobs.model import Permanent, RetryAfter, Transient
from bot.logs import reason_for
from bot.runtime import messages
from bot.runtime.context import Context, RouteContext
from bot.runtime.wiring import Runtime, require_git, running
from bot.settings import RuntimeSettings, SettingsError, load_runtime_settings
from bot.store.refs import RepoRef
from bot.store.spending import Spender
from bot.store.tables import jobs

DEADLINE_SECONDS = 600
# After the deadline, for storing what the next run must know.
_CLOSING_SECONDS = 60
# Until GitHub's lists are taken to show a write.
_LISTED_SECONDS = 5
# These have work that no route gives.
_ALWAYS = ("push", "workflow_run", *SWEEPS)
# A job summary holds 1 MiB.
_MAX_LINES = 200


class Written(msgspec.Struct):
    """GitHub's reply to a write."""

    html_url: str = ""
    # A check run's.
    name: str | None = None
    conclusion: str | None = None


@dataclass
class Report:
    event: str
    # What was made or changed, by its address.
    written: dict[str, Written] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    # Why it could not finish.
    hindrances: list[str] = field(default_factory=list)
    is_shared: bool = False
    has_written: bool = False

    @property
    def is_success(self) -> bool:
        return not (self.failures or self.hindrances)

    def summary(self) -> str:
        return messages.render("action/summary:summary", "bot", report=self, limit=_MAX_LINES)

    def note_write(self, url: str, reply: bytes) -> None:
        self.has_written |= "/git/" not in url
        if "/git/" not in url and reply.startswith(b"{"):
            found = msgspec.json.decode(reply, type=Written)
            self.written |= {found.html_url: found} if found.html_url else {}


async def handle_event(
    environ: Mapping[str, str], clock: Clock, deadline: float = DEADLINE_SECONDS
) -> Report:
    """Raises SettingsError if the environment is not a workflow's."""
    name, event = _read_event(environ)
    report = Report(".".join(filter(None, [name, event.action])))
    with tempfile.TemporaryDirectory(prefix="pickwick-", ignore_cleanup_errors=True) as folder:
        settings = _settings(environ, folder)
        await require_git()
        async with running(settings, clock) as runtime:
            runtime.services.account.connection.on_write = report.note_write
            try:
                await _handle(runtime, environ, name, event, deadline, report)
            except Busy as busy:
                report.hindrances.append(f"Another run is still at work. It holds {busy}.")
            except (RetryAfter, Transient) as error:
                report.hindrances.append(reason_for(error))
            except Permanent as error:
                report.failures.append(reason_for(error))
            failed = sa.select(jobs.c.error).where(jobs.c.state == ledger.FAILED).distinct()
            report.failures += [row.error for row in await runtime.services.database.fetch(failed)]
    return report


async def _handle(
    runtime: Runtime,
    environ: Mapping[str, str],
    name: str,
    event: Event,
    deadline: float,
    report: Report,
) -> None:
    services, clock = runtime.services, runtime.services.database.clock
    me = await services.account.identity()
    report.is_shared = me.is_shared
    if not me.is_bot:
        raise SettingsError(
            f"GITHUB_TOKEN is {me.login}'s own. With it, Pickwick could report no check, and would "
            "take that person's comments and labels for its own. Use the workflow's or an App's"
        )
    repository = event.repository
    if repository is None or not repository.default_branch:
        # A schedule's event may have nothing but its time.
        named = RepoRef(0, full_name=environ.get("GITHUB_REPOSITORY", ""))
        repository = await services.account.client(named).get("", Repository)
    repo, delivery = repo_ref(0, repository), environ.get("GITHUB_RUN_ID", "run")
    ctx = Context(services, repo, me, Priority.COMMAND, Spender(services.database, 0), delivery)
    ctx = replace(ctx, repo_may_be_old=False)
    await ctx.config_or_defaults()
    route = RouteContext(services, repo)
    if name not in _ALWAYS and not await services.router.route(name, event, route):
        return
    # It is outside the budgets, so that a turn can always be ended.
    state = State(services.account.client(repo), clock, repo.default_branch, me.slug)
    async with state.turn(deadline + _CLOSING_SECONDS):
        await ctx.config_or_error(fresh=True)
        work = Work(runtime, ctx, await ctx.config_or_defaults(), state, clock.now() + deadline)
        is_finished, state.linger_seconds = False, LATE_WRITE_SECONDS
        try:
            async with asyncio.timeout(deadline):
                await work.do(name, event, delivery)
            lands_by = max((post.lands_by for post in await ctx.records.all(POSTS)), default=0)
            late = lands_by - clock.now()
            state.linger_seconds = max(_LISTED_SECONDS * report.has_written, late)
            is_finished = True
        except (OutOfTime, TimeoutError):
            waiting = sa.select(jobs.c.error).where(jobs.c.state == ledger.QUEUED).distinct()
            reasons = [row.error for row in await services.database.fetch(waiting) if row.error]
            report.hindrances += [f"The deadline is {deadline:g} seconds.", *reasons]
        finally:
            # No job may write once the turn is another run's.
            await services.queue.stop(0)
            await work.save(is_finished=is_finished)


def _read_event(environ: Mapping[str, str]) -> tuple[str, Event]:
    names = ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_TOKEN")
    if missing := [name for name in names if not environ.get(name, "").strip()]:
        raise SettingsError(
            f"This runs only as a workflow's step. It is missing {', '.join(missing)}"
        )
    try:
        event = decode_event(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())
    except OSError as error:
        raise SettingsError(f"GITHUB_EVENT_PATH cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"GITHUB_EVENT_PATH holds no event of GitHub's: {error}") from None
    if not (event.repository or environ.get("GITHUB_REPOSITORY")):
        raise SettingsError("The event names no repository, and GITHUB_REPOSITORY is not set")
    name = environ["GITHUB_EVENT_NAME"].strip().removesuffix("_target")
    return name, event


def _settings(environ: Mapping[str, str], folder: str) -> RuntimeSettings:
    """Nothing else is read: a job's DATABASE_URL or GH_TOKEN is for some other step."""
    slug = environ.get("GH_APP_SLUG", "").strip().removesuffix("[bot]")
    variables = {
        "DATA_DIR": folder,
        "GITHUB_TOKEN": environ["GITHUB_TOKEN"],
        "GH_API_URL": environ.get("GITHUB_API_URL", ""),
        "BOT_MENTIONS": f"{environ.get('BOT_MENTIONS', '')},{slug or 'pickwick'}",
    }
    return replace(load_runtime_settings(variables), is_temporary=True, app_slug=slug)
