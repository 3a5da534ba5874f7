"""The workflow files that a repository needs in order to run the Action."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Literal

import jinja2

from bot import __version__
from bot.config.globs import escape
from bot.config.picks import Picks

# How a fork's PR gets its label check: from the hourly sweep; at once, through a second workflow
# that has no permissions; or at once by `pull_request_target`, which an admin must allow.
Forks = Literal["sweep", "relay", "target"]

# No account can have this name, so a workflow that still has it runs nobody's code.
UNKNOWN_OWNER = "YOUR_ORG"

_PULL_TYPES = (
    "[opened, reopened, synchronize, edited, ready_for_review, converted_to_draft, labeled,"
    " unlabeled, closed]"
)
# Workflows have their own use for braces.
_templates = jinja2.Environment(
    "<%",
    "%>",
    "<<",
    ">>",
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def workflow_files(
    trunk: str = "main",
    branches: Iterable[str] = Picks().branches,
    *,
    forks: Forks = "relay",
    uses: str = "",
) -> dict[str, str]:
    """Each file's text, by its path in the repository.

    `branches` are globs as in `picks.branches`, with the default branch if that is not the trunk.
    `uses` is `OWNER/REPO@REF`, and by default `action_address()`.
    """
    globs = [glob for glob in (escape(trunk), *branches) if not re.match(r"!(?!\()", glob)]
    patterns = [each for glob in globs for each in _filters(glob)]
    values = {
        "branches": [json.dumps(each, ensure_ascii=False) for each in dict.fromkeys(patterns)],
        "forks": forks,
        "pull_types": _PULL_TYPES,
        "uses": uses or action_address(),
    }
    names = ["pickwick.yml", *(["pickwick-forks.yml"] if forks == "relay" else [])]
    return {
        f".github/workflows/{name}": _templates.get_template(f"{name}.j2").render(values)
        for name in names
    }


def action_address() -> str:
    """The commit on GitHub that this Pickwick was installed from. Else it has UNKNOWN_OWNER."""
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("pickwick").read_text("direct_url.json") or "{}")
        name = re.search(r"[/@]github\.com/([\w-]+/[\w.-]+?)(?:\.git)?/?$", origin.get("url", ""))
        if name and "vcs_info" in origin:
            return f"{name[1]}@{origin['vcs_info']['commit_id']}"
    return f"{UNKNOWN_OWNER}/pickwick@v{__version__}"


def _filters(glob: str) -> list[str]:
    """Filters of GitHub's that take at least the glob's branches. It has no groups, and no `?`."""
    if found := re.search(r"(?<!\\)([@?*+!])\(([^()]*)\)", glob):
        kind, inside = found.groups()
        star = "**" if "/" in inside else "*"
        choices = inside.split("|") if kind in "@+" else [""]
        before, after = glob[: found.start()], ("" if kind == "@" else star) + glob[found.end() :]
        return [each for choice in choices for each in _filters(before + choice + after)]
    wide = re.sub(r"\\.|\[(?!0-9\])(?:\[:\w+:\]|[^]])*\]|[?+]", "*", glob)
    return [re.sub(r"\*{3,}", "**", wide)]
