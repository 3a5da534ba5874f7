"""`pickwick doctor`: check a deployment, from its settings to a repository. It only reads."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from msgspec import Struct, ValidationError

from bot.admin.manifest import EVENTS, LEVELS, PERMISSIONS, beyond, is_local, unheard
from bot.config.labels import Labels
from bot.config.model import CONFIG_PATH, MISNAMED_PATH, Config
from bot.domain.releases import branch_product, branches_making, title_version
from bot.git.process import UnfitGit, usable_version
from bot.github.client import GitHub
from bot.github.credentials import App, Identity, connect
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.github.events import repo_ref
from bot.github.labels import list_labels
from bot.github.models import Issue, Repository
from bot.jobs import ledger
from bot.logs import redact
from bot.markdown import one_line
from bot.runtime.configs import OWNER_REPOSITORY, InvalidConfig, fetch_config
from bot.runtime.redelivery import Delivery
from bot.runtime.wiring import EVERYTHING
from bot.settings import SettingsError, Storage, load_access, load_settings, load_storage, web_root
from bot.store import migrations
from bot.store.refs import RepoRef
from bot.tracker.issues import opened_for


@dataclass
class Report:
    show: Callable[[str], None]
    grades: Counter[str] = field(default_factory=Counter)

    def _add(self, grade: str, subject: str, text: str, remedy: str = "") -> None:
        self.grades[grade] += 1
        self.show(f"{grade:<5} {subject:<13} {one_line(' '.join(redact(text).split()))}")
        if remedy:
            self.show(f"{'':<19} Fix: {one_line(redact(remedy))}")

    def ok(self, subject: str, text: str) -> None:
        self._add("ok", subject, text)

    def warn(self, subject: str, text: str, remedy: str) -> None:
        self._add("warn", subject, text, remedy)

    def fail(self, subject: str, text: str, remedy: str) -> None:
        self._add("FAIL", subject, text, remedy)

    def skip(self, subject: str, text: str) -> None:
        self._add("skip", subject, text)

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        """An error from GitHub ends this check alone."""
        try:
            yield
        except (Refused, Unauthorized) as error:
            self.fail(subject, str(error), "Grant the App's permissions, and run this again.")
        except RateLimited as error:
            self.fail(subject, str(error), f"Run this again in {error.seconds:.0f} seconds.")
        except (Unreachable, ValidationError) as error:
            self.fail(subject, str(error), "Check GH_API_URL, the network and GitHub's status.")


class _Account(Struct, frozen=True):
    # An enterprise has neither.
    login: str = "an enterprise"
    type: str = ""


class Profile(Identity, frozen=True):
    owner: _Account | None = None

    def settings_url(self, api_url: str) -> str:
        owner = self.owner or _Account()
        scope = f"/organizations/{owner.login}" if owner.type == "Organization" else ""
        return f"{web_root(api_url)}{scope}/settings/apps/{self.slug}"

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


class Installation(Struct, frozen=True):
    id: int
    html_url: str
    permissions: dict[str, str]
    events: tuple[str, ...]
    account: _Account | None = None
    suspended_at: str | None = None


class _Hook(Struct, frozen=True):
    url: str = ""
    secret: str = ""
    insecure_ssl: str | float = "0"


class _Branch(Struct):
    name: str


async def examine(report: Report, environ: Mapping[str, str], repository: str | None) -> None:
    await _check_machine(report, environ)
    try:
        access = load_access(environ, as_app=True)
    except SettingsError:
        return report.skip("key", "This and all else on GitHub need the settings above.")
    async with connect(access) as app:
        assert isinstance(app, App)
        with report.checking("key"):
            await _check_app(report, app, repository)


async def _check_machine(report: Report, environ: Mapping[str, str]) -> None:
    try:
        load_settings(environ)
        report.ok("settings", "Every variable is well formed.")
    except SettingsError as error:
        remedy = "Set it as docs/deploy.md says, or give the file from `setup` with --env-file."
        for line in str(error).splitlines():
            report.fail("settings", line, remedy)
    try:
        report.ok("git", await usable_version())
    except UnfitGit as error:
        report.fail("git", error.cause, error.remedy)
    try:
        storage = load_storage(environ)
    except SettingsError:
        return report.skip("database", "It needs the settings above.")
    _check_data_folder(report, storage)
    await asyncio.to_thread(_check_database, report, storage)


def _check_data_folder(report: Report, storage: Storage) -> None:
    folder = storage.data_dir
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        remedy = "Set DATA_DIR to a folder that the server's user can write."
        return report.fail("data folder", f"{folder} cannot be written.", remedy)
    return report.ok("data folder", str(folder))


def _check_database(report: Report, storage: Storage) -> None:
    """Only reads: opening it as the server does would migrate it."""
    url = sa.make_url(storage.database_url)
    name = f"PostgreSQL at {url.host}" if storage.on_postgres else f"SQLite at {url.database}"
    if storage.sqlite_file and not os.path.lexists(storage.sqlite_file):
        folder = storage.sqlite_file.parent
        if folder == storage.data_dir or os.access(folder, os.W_OK):
            return report.ok("database", f"{name} will be made at the first start.")
        return report.fail(
            "database", f"{folder} cannot be written.", "Create it, or unset DATABASE_URL."
        )
    options = {"connect_timeout": 5} if storage.on_postgres else {}
    try:
        with sa.create_engine(url, poolclass=sa.NullPool, connect_args=options).connect() as link:
            return _check_contents(report, name, link)
    except sa.exc.DBAPIError as error:
        remedy = (
            "Check DATABASE_URL, and that PostgreSQL is running."
            if storage.on_postgres
            else "Let the server's user read the file. If it is damaged, move it away and restart."
        )
        return report.fail("database", f"{name} cannot be read: {error.orig}", remedy)


def _check_contents(report: Report, name: str, connection: sa.Connection) -> None:
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision is None:
        return report.ok("database", f"{name} will get its tables at the first start.")
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    if revision not in {script.revision for script in scripts.walk_revisions()}:
        return report.fail("database", f"A newer Pickwick wrote {name}.", "Upgrade Pickwick.")
    if failed := ledger.count(connection)[ledger.FAILED][0]:
        remedy = "See why with `pickwick jobs list`, then retry them."
        return report.warn("database", f"{name} holds failed jobs: {failed}.", remedy)
    return report.ok("database", name)


async def _check_app(report: Report, app: App, repository: str | None) -> None:
    api_url = app.connection.api_url
    try:
        profile = await app.api.get("/app", Profile)
    except (Unauthorized, Refused) as error:
        remedy = (
            "Copy GH_APP_ID from the App's settings, and generate a new GH_PRIVATE_KEY there. "
            "On Enterprise Server, GH_API_URL is https://HOST/api/v3."
        )
        return report.fail("key", f"{api_url} knows no App with this id and key. {error}", remedy)
    report.ok("key", f"It is the key of {profile.slug} (App ID {profile.id}) at {api_url}.")
    settings_url = profile.settings_url(api_url)
    _check_grants(report, profile, settings_url)
    with report.checking("webhook"):
        await _check_webhook(report, app, settings_url)
    with report.checking("installation"):
        if repository:
            await _check_repository(report, app, profile, repository)
        else:
            await _check_installations(report, app, profile)
    if not repository:
        report.skip("config", "For the config, labels and tracker: pickwick doctor OWNER/REPO")


def _check_grants(report: Report, profile: Profile, settings_url: str) -> None:
    page = f"{settings_url}/permissions"
    missing = beyond(LEVELS, profile.permissions)
    for name, level in missing.items():
        text = f"The App lacks {name}: {level}. Used to: {PERMISSIONS[name].reason}."
        report.fail("permissions", text, f"Grant it at {page}")
    if spare := beyond(profile.permissions, LEVELS):
        text = f"The App has more than it uses: {_listed(spare)}."
        report.warn("permissions", text, f"Take that away at {page}")
    if not missing and not spare:
        report.ok("permissions", _listed(LEVELS))
    if events := unheard(profile.events):
        report.fail("events", f"The App does not hear of {', '.join(events)}.", f"Tick at {page}")
    else:
        report.ok("events", ", ".join(EVENTS))


async def _check_installations(report: Report, app: App, profile: Profile) -> None:
    installations = await app.api.all("/app/installations", Installation)
    if not installations:
        text = "The App is installed nowhere."
        report.fail("installation", text, f"Install it at {profile.install_url}")
    for installation in installations:
        _check_installation(report, installation, profile)


def _check_installation(report: Report, installation: Installation, profile: Profile) -> None:
    owner, page = (installation.account or _Account()).login, installation.html_url
    if installation.suspended_at:
        return report.fail(
            "installation", f"It is suspended on {owner}.", f"Unsuspend it at {page}"
        )
    # What the App itself lacks has been reported, and cannot be approved.
    asked = {name: LEVELS[name] for name in LEVELS.keys() - beyond(LEVELS, profile.permissions)}
    pending = [
        f"{event} events" for event in unheard(installation.events) if event in profile.events
    ]
    if permissions := beyond(asked, installation.permissions):
        pending.insert(0, _listed(permissions))
    if pending:
        text = f"{owner} has not approved {', '.join(pending)}."
        return report.fail("installation", text, f"An owner must review the request at {page}")
    return report.ok("installation", f"Installed on {owner}.")


def _listed(permissions: Mapping[str, str]) -> str:
    return ", ".join(f"{name}: {level}" for name, level in sorted(permissions.items()))


async def _check_webhook(report: Report, app: App, settings_url: str) -> None:
    hook = await app.api.find("/app/hook/config", _Hook) or _Hook()
    if not hook.url:
        remedy = f"Make the webhook active, with the URL https://HOST/webhook, at {settings_url}"
        return report.fail("webhook", "The App has no webhook URL.", remedy)
    _check_hook(report, hook, settings_url)
    recent = await app.api.get("/app/hook/deliveries?per_page=100", list[Delivery])
    _check_deliveries(report, recent, settings_url)


def _check_hook(report: Report, hook: _Hook, settings_url: str) -> None:
    url = urlsplit(hook.url)
    # A proxy's token may be in the query.
    shown = url._replace(query="").geturl()
    if not hook.secret:
        text = f"{shown} has no secret, and the server refuses unsigned events."
        return report.fail("webhook", text, f"Set the secret to GH_SECRET at {settings_url}")
    if float(hook.insecure_ssl) or (url.scheme != "https" and not is_local(url.hostname or "")):
        remedy = f"Use https, with SSL verification on, at {settings_url}"
        return report.warn("webhook", f"Events to {shown} can be read on the way.", remedy)
    if not url.path.endswith("/webhook"):
        remedy = f"Unless a proxy changes the path, correct it at {settings_url}"
        return report.warn("webhook", f"{shown} does not end in /webhook.", remedy)
    return report.ok("webhook", shown)


def _check_deliveries(report: Report, recent: list[Delivery], settings_url: str) -> None:
    """`recent` has the newest first."""
    if not recent:
        remedy = f"Comment on a PR, and run this again. The webhook must be active: {settings_url}"
        return report.warn("deliveries", "GitHub has sent nothing in the last days.", remedy)
    last = recent[0]
    if last.status != "OK":
        text = f"The last one ({last.event}, {last.delivered_at:%F %T} UTC) failed: {last.status}."
        remedy = f"{_remedy(last.status_code)} Then redeliver it at {settings_url}/advanced"
        return report.fail("deliveries", text, remedy)
    arrived = {attempt.guid for attempt in recent if attempt.status == "OK"}
    missed = {
        attempt.guid: attempt
        for attempt in recent
        if attempt.guid not in arrived
        and (attempt.event, attempt.action or "") in EVERYTHING.routes
    }
    if missed:
        newest = next(iter(missed.values()))
        text = f"The last one arrived, but {len(missed)} before it did not: {newest.status}."
        remedy = _remedy(newest.status_code)
        return report.warn(
            "deliveries", text, f"The server asks for them again. If this stays: {remedy}"
        )
    return report.ok("deliveries", f"The last one arrived at {last.delivered_at:%F %T} UTC.")


def _remedy(status: int) -> str:
    if status == 401:
        return "Give the server's GH_SECRET and the App's webhook secret the same value."
    if status in (404, 405) or 300 <= status < 400:
        return "Set the App's webhook URL to the server's own address, ending in /webhook."
    if 400 <= status < 500:
        return "Let a proxy in front of the server pass bodies of 25 MB, unchanged."
    return "Start the server, see that its /healthz answers from outside, and read its log."


async def _check_repository(report: Report, app: App, profile: Profile, name: str) -> None:
    installation = await app.api.find(f"/repos/{name}/installation", Installation)
    if installation is None:
        text = f"The App is not installed on {name}, or there is no such repository."
        return report.fail("installation", text, f"Install it at {profile.install_url}")
    _check_installation(report, installation, profile)
    if installation.suspended_at:
        return None
    repository = await app.client(RepoRef(installation.id)).get(f"/repos/{name}", Repository)
    if repository.archived:
        text = f"{name} is archived, so nothing can be written."
        report.fail("repository", text, f"Unarchive it at {repository.html_url}/settings")
    with report.checking("config"):
        await _check_by_config(report, app, profile, repo_ref(installation.id, repository))


async def _check_by_config(report: Report, app: App, profile: Profile, repo: RepoRef) -> None:
    github = app.client(repo)
    file = await fetch_config(app, repo, github)
    await _check_misnamed(report, github, repo, file.origin)
    try:
        config = file.parse(repo)
    except InvalidConfig as error:
        report.fail("config", str(error), "Correct it on the default branch.")
        return report.skip("labels", "These and the tracker depend on the config.")
    report.ok("config", f"{CONFIG_PATH} in {file.origin}" if file.origin else "The defaults.")
    with report.checking("labels"):
        await _check_labels(report, github, repo, config.labels)
    with report.checking("tracker"):
        await _check_releases(report, github, profile, repo, config)


async def _check_misnamed(report: Report, github: GitHub, repo: RepoRef, origin: str) -> None:
    holders = [repo.full_name] if origin else [repo.full_name, f"{repo.owner}/{OWNER_REPOSITORY}"]
    for holder in dict.fromkeys(holders):
        if await github.find(f"/repos/{holder}/contents/{MISNAMED_PATH}", object):
            text = f"{MISNAMED_PATH} in {holder} is not read."
            report.fail("config", text, f"Move its settings to {CONFIG_PATH}, and delete it.")


async def _check_labels(report: Report, github: GitHub, repo: RepoRef, rules: Labels) -> None:
    names = [label.name for label in await list_labels(github)]
    page = f"{repo.html_url}/labels"
    if rules.mode == "off":
        report.ok("labels", "The gate is off.")
    elif topics := [name for name in names if rules.topic(name)]:
        report.ok("labels", f"Labels that start with `{rules.prefix}`: {len(topics)}.")
    else:
        text = f"No label starts with `{rules.prefix}`, so authors have none to choose from."
        report.fail("labels", text, f"Create one for each section of the release notes at {page}")
    existing = {name.casefold() for name in names}
    for name in dict.fromkeys([*rules.exempt, *(rule.label for rule in rules.auto)]):
        if name.casefold() not in existing:
            text = f"The config names `{name}`, which does not exist."
            report.warn("labels", text, f"Correct the config, or create it at {page}")


async def _check_releases(
    report: Report, github: GitHub, profile: Profile, repo: RepoRef, config: Config
) -> None:
    names = [branch.name for branch in await github.all("branches", _Branch)]
    if config.trunk != repo.default_branch and config.trunk not in names:
        text = f"The trunk `{config.trunk}` does not exist, so nothing can be picked."
        report.fail("branches", text, f"Push it, or correct `trunk` in {CONFIG_PATH}.")
    branches = [name for name in names if config.picks.is_release_branch(name)]
    if not branches:
        remedy = f"Cut one, such as release/1.0, or set picks.branches in {CONFIG_PATH}."
        report.warn("branches", "No branch is a release branch, so nothing can be picked.", remedy)
    label = config.releases.tracker_label
    # Not `open_trackers`, which leaves out the very issues that need reporting.
    threads = await github.all("issues{?labels,state}", Issue, labels=label, state="open")
    issues = [thread for thread in threads if thread.pull_request is None]
    if not issues:
        text = f"No open issue is labelled `{label}`, so picks get no tracker entry."
        remedy = f"Open one titled like `[v1.0.0] Release Tracker` at {repo.html_url}/issues/new"
        report.warn("tracker", text, remedy)
    for issue in issues:
        name = f"#{issue.number} `{issue.title}`"
        if (version := title_version(issue.title)) is None:
            remedy = f"Title it like `[v1.0.0] Release Tracker` at {issue.html_url}"
            report.fail("tracker", f"{name} has no version in its title.", remedy)
            continue
        tracked = branches_making(version, branches, issue.title, opened_for(issue, profile))
        if len(products := sorted(set(map(branch_product, tracked)))) > 1:
            remedy = f"Name one in its title, as in `[v{version}] {products[0]} Release Tracker`."
            report.warn("tracker", f"{name} is shared by {', '.join(tracked)}.", remedy)
        elif tracked:
            report.ok("tracker", f"{name} is for {', '.join(tracked)}.")
        else:
            remedy = "Cut the branch, correct the title, or close the issue."
            report.warn("tracker", f"{name} fits no release branch.", remedy)
