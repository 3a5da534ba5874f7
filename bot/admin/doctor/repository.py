"""One repository: its installation, config, labels, branches and trackers."""

from msgspec import Struct

from bot.admin.doctor.app import Profile, check_installation
from bot.admin.doctor.fetch import check_fetch
from bot.admin.manifest import beyond
from bot.admin.report import Report
from bot.config.labels import Labels
from bot.config.model import CONFIG_PATH, MISNAMED_PATH, Config
from bot.domain.releases import branch_product, branches_making, title_version
from bot.github.client import GitHub
from bot.github.credentials import App
from bot.github.events import repo_ref
from bot.github.labels import list_labels
from bot.github.models import Installation, Issue, Repository
from bot.github.reviewers import TEAMS_NEED, is_team
from bot.runtime.configs import OWNER_REPOSITORY, InvalidConfig, fetch_config
from bot.store.refs import RepoRef
from bot.tracker.issues import opened_for


class _Branch(Struct):
    name: str


async def check_repository(report: Report, app: App, profile: Profile, name: str) -> None:
    installation = await app.api.find(f"/repos/{name}/installation", Installation)
    if installation is None:
        text = f"The App is not installed on {name}, or there is no such repository."
        return report.fail("installation", text, f"Install it at {profile.install_url}")
    check_installation(report, installation, profile)
    if installation.suspended_at:
        return None
    repository = await app.client(RepoRef(installation.id)).get(f"/repos/{name}", Repository)
    if repository.archived:
        text = f"{name} is archived, so nothing can be written."
        report.fail("repository", text, f"Unarchive it at {repository.html_url}/settings")
    repo = repo_ref(installation.id, repository)
    with report.checking("fetch"):
        await check_fetch(report, app, repo)
    with report.checking("config"):
        await _check_by_config(report, app, profile, installation, repo)


async def _check_by_config(
    report: Report, app: App, profile: Profile, installation: Installation, repo: RepoRef
) -> None:
    github = app.client(repo)
    file = await fetch_config(app, repo, github)
    await _check_misnamed(report, github, repo, file.origin)
    try:
        config = file.parse(repo)
    except InvalidConfig as error:
        report.fail("config", str(error), "Correct it on the default branch.")
        return report.skip("labels", "These and the tracker depend on the config.")
    report.ok("config", f"{CONFIG_PATH} in {file.origin}" if file.origin else "The defaults.")
    teams = ", ".join(filter(is_team, config.picks.reviewers))
    if teams and beyond(TEAMS_NEED, installation.permissions):
        text = f"The App cannot ask {teams} to review, because it is missing members: read."
        page = f"{profile.settings_url(app.connection.api_url)}/permissions"
        report.fail(
            "reviewers", text, f"Grant it at {page}, then approve it at {installation.html_url}"
        )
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
        remedy = "Comment `@bot track BRANCH` on any issue or PR, with your release branch."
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
