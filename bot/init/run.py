"""Look at a clone, and write the files that it lacks."""

from collections.abc import Callable
from pathlib import Path

from bot.action.workflows import UNKNOWN_OWNER, Forks, workflow_files
from bot.clone.checkout import Checkout, Stop
from bot.clone.project import Upstream
from bot.clone.remotes import Site, open_api, project_remote
from bot.config.model import CONFIG_PATH, MISNAMED_PATH, Config
from bot.config.parse import ConfigError, parse_yaml
from bot.github.labels import list_labels
from bot.init.draft import Draft
from bot.init.fit import fit_branches, fit_labels
from bot.init.importers import import_settings
from bot.runtime.configs import ConfigFile, fetch_config

Say = Callable[[str], None]

_HEADING = "# Pickwick's settings. `pickwick config` checks this file, and shows every key.\n"


async def init(
    checkout: Checkout,
    site: Site,
    say: Say,
    *,
    remote_name: str,
    may_fetch: bool,
    forks: Forks | None,
    uses: str,
) -> None:
    """Without `forks`, no workflow is written."""
    remote, root = project_remote(checkout, site, remote_name), checkout.root
    async with open_api(remote if may_fetch else None) as api:
        upstream = Upstream(checkout, remote, api, may_fetch)
        default = upstream.list_branches() or checkout.branch
        labels = [each.name for each in await list_labels(api.github)] if api else None
        in_force = await fetch_config(api.account, api.ref, api.github) if api else ConfigFile()
    if not default:
        raise Stop("cannot tell which branch is the default one. Switch to it, and run this again")

    draft = Draft(default, upstream.repository.partition("/")[0] or "OWNER")
    imported, branches = import_settings(root, draft), list(upstream.listed)
    found = [*fit_branches(draft, branches), *fit_labels(draft, labels, branches)]
    if (root / CONFIG_PATH).is_file():
        in_force = ConfigFile("this clone", (root / CONFIG_PATH).read_bytes())
    elif (root / MISNAMED_PATH).exists():
        raise Stop(f"{MISNAMED_PATH} is not read. Rename it to {CONFIG_PATH}, and run this again")
    try:
        config = parse_yaml(in_force.content, Config) if in_force.origin else draft.config
    except ConfigError as error:
        raise Stop(f"nothing was written. {CONFIG_PATH} in {in_force.origin}: {error}") from None

    if in_force.origin:
        say(f"Left as it is: {CONFIG_PATH} in {in_force.origin}")
    files = {} if in_force.origin else {CONFIG_PATH: _HEADING + draft.text}
    if forks:
        config = config.for_repository(default)
        releases = (*config.picks.branches, *[default] * (default != config.trunk))
        files |= workflow_files(config.trunk, releases, forks=forks, uses=uses)
    written = [path for path, text in files.items() if _create(root, path, text, say)]

    if CONFIG_PATH in written:
        say("\n".join(["", *found]))
    if imported:
        say("\n".join(draft.report()))
    if imported and CONFIG_PATH not in written:
        say(f"\nNone of that was written. Add what you want of it to your config:\n\n{draft.text}")
    if written:
        is_unowned = any(f"uses: {UNKNOWN_OWNER}/" in files[path] for path in written)
        _say_next_steps(say, draft, imported, is_action=bool(forks), is_unowned=is_unowned)


def _create(root: Path, path: str, text: str, say: Say) -> bool:
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    try:
        with (root / path).open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        say(f"Left as it is: {path}")
        return False
    say(f"Wrote {path}")
    return True


def _say_next_steps(
    say: Say, draft: Draft, imported: list[str], *, is_action: bool, is_unowned: bool
) -> None:
    steps = []
    if is_unowned:
        steps += [f"In the workflow, replace {UNKNOWN_OWNER} with the owner of your Pickwick."]
    if draft.has_left_off:
        steps += ["Turn on what you want of the settings that are left off. They start no picks."]
    if imported:
        steps += [f"Turn off the backports in {', '.join(imported)}, or both bots will pick."]
    if is_action:
        steps += ["Let Actions create pull requests, under Settings > Actions > General."]
    steps += [f"Commit the new files, and merge them into {draft.default_branch}."]
    say("\n".join(["\nNext:", *(f"  {index}. {step}" for index, step in enumerate(steps, 1))]))
