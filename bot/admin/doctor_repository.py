"""One repository: its installation, the config in force, its labels and its trackers."""

from msgspec import Struct

from bot.admin.doctor_app import Installation, Profile, check_installation
from bot.admin.findings import Findings, fail, guarded, ok, skip, warn
from bot.config.labels import Labels
from bot.config.model import CONFIG_PATH, MISNAMED_PATH, Config
from bot.domain.releases import belongs, branch_series, title_version
from bot.github.app import App
from bot.github.client import GitHub
from bot.github.events import repo_ref
from bot.github.labels import list_labels
from bot.github.models import Issue, Repository
from bot.runtime.configs import OWNER_REPOSITORY, ConfigFile, InvalidConfig, fetch_config
from bot.store.refs import RepoRef


class _Branch(Struct):
    name: str


async def check_repository(app: App, profile: Profile, name: str) -> Findings:
    installation = await app.api.find(f"/repos/{name}/installation", Installation)
    if installation is None:
        text = f"The App is not installed on {name}, or there is no such repository."
        yield fail("installation", text, f"Install it at {profile.install_url}")
        return
    yield check_installation(installation, profile)
    if installation.suspended_at:
        return
    lister = GitHub(app.connection, app.credentials(RepoRef(installation.id)))
    repository = await lister.get(f"/repos/{name}", Repository)
    if repository.archived:
        text = f"{name} is archived, so nothing can be written."
        yield fail("repository", text, f"Unarchive it at {repository.html_url}/settings")
    async for finding in guarded(
        "config", _check_by_config(app, repo_ref(installation.id, repository))
    ):
        yield finding


async def _check_by_config(app: App, repo: RepoRef) -> Findings:
    github = GitHub(app.connection, app.credentials(repo), repository=repo.full_name)
    file = ConfigFile(*await fetch_config(app, repo, github))
    async for finding in _check_misnamed(github, repo, file.origin):
        yield finding
    try:
        config = file.parse()
    except InvalidConfig as error:
        yield fail("config", str(error), "Correct it on the default branch.")
        yield skip("labels", "These and the tracker depend on the config.")
        return
    yield ok("config", f"{CONFIG_PATH} in {file.origin}" if file.origin else "The defaults.")
    for check in (
        guarded("labels", _check_labels(github, repo, config.labels)),
        guarded("tracker", _check_releases(github, repo, config)),
    ):
        async for finding in check:
            yield finding


async def _check_misnamed(github: GitHub, repo: RepoRef, origin: str) -> Findings:
    holders = [repo.full_name] if origin else [repo.full_name, f"{repo.owner}/{OWNER_REPOSITORY}"]
    for holder in dict.fromkeys(holders):
        if await github.find(f"/repos/{holder}/contents/{MISNAMED_PATH}", object):
            text = f"{MISNAMED_PATH} in {holder} is not read."
            yield fail("config", text, f"Move its settings to {CONFIG_PATH}, and delete it.")


async def _check_labels(github: GitHub, repo: RepoRef, rules: Labels) -> Findings:
    names = [label.name for label in await list_labels(github)]
    page = f"{repo.html_url}/labels"
    if rules.mode == "off":
        yield ok("labels", "The gate is off.")
    elif topics := [name for name in names if rules.topic(name)]:
        yield ok("labels", f"Labels that start with `{rules.prefix}`: {len(topics)}.")
    else:
        text = f"No label starts with `{rules.prefix}`, so authors have none to choose from."
        yield fail("labels", text, f"Create one for each section of the release notes at {page}")
    existing = {name.casefold() for name in names}
    for name in dict.fromkeys([*rules.exempt, *(rule.label for rule in rules.auto)]):
        if name.casefold() not in existing:
            text = f"The config names `{name}`, which does not exist."
            yield warn("labels", text, f"Correct the config, or create it at {page}")


async def _check_releases(github: GitHub, repo: RepoRef, config: Config) -> Findings:
    names = [branch.name for branch in await github.all("branches", _Branch)]
    branches = [name for name in names if config.picks.is_release_branch(name)]
    if not branches:
        remedy = f"Cut one, such as release/1.0, or set picks.branches in {CONFIG_PATH}."
        yield warn("branches", "No branch is a release branch, so nothing can be picked.", remedy)
    label = config.releases.tracker_label
    # Not `open_trackers`, which leaves out the very issues that need reporting.
    threads = await github.all("issues{?labels,state}", Issue, labels=label, state="open")
    issues = [thread for thread in threads if thread.pull_request is None]
    if not issues:
        text = f"No open issue is labelled `{label}`, so picks get no tracker entry."
        remedy = f"Open one titled like `[v1.0.0] Release Tracker` at {repo.html_url}/issues/new"
        yield warn("tracker", text, remedy)
    for issue in issues:
        name = f"#{issue.number} `{issue.title}`"
        if (version := title_version(issue.title)) is None:
            remedy = f"Title it like `[v1.0.0] Release Tracker` at {issue.html_url}"
            yield fail("tracker", f"{name} has no version in its title.", remedy)
        elif tracked := [each for each in branches if belongs(version, branch_series(each))]:
            yield ok("tracker", f"{name} is for {', '.join(tracked)}.")
        else:
            remedy = "Cut the branch, correct the title, or close the issue."
            yield warn("tracker", f"{name} fits no release branch.", remedy)
