"""The whole config file."""

from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from bot.config import globs
from bot.config.audit import Audit
from bot.config.candidates import Candidates
from bot.config.ci import CI
from bot.config.cla import CLA
from bot.config.labels import Labels
from bot.config.picks import USUAL_BRANCH_NAME, Category, Picks
from bot.config.section import NO_COMMA, LabelName, Section
from bot.config.templates import fill

CONFIG_PATH = ".github/pickwick.yml"
# Not read, which would cost every command a call. It is pointed out instead.
MISNAMED_PATH = ".github/pickwick.yaml"


class Phase(Section, frozen=True):
    accepts: Annotated[
        bool,
        Meta(
            description="If false, the phase accepts only approved picks and those with"
            " `--exception`."
        ),
    ] = True
    categories: Annotated[
        tuple[Category, ...], Meta(description="The only categories accepted. Empty means all.")
    ] = ()
    require_fixes: Annotated[
        bool, Meta(description="Whether `--fixes`, or the PR's description, must name an issue.")
    ] = False
    require_approval: Annotated[
        bool, Meta(description="Whether someone with write access must approve each change.")
    ] = False


def _default_phases() -> dict[str, Phase]:
    return {
        "open": Phase(),
        "blockers": Phase(categories=("regression", "critical"), require_fixes=True),
        "closed": Phase(accepts=False),
    }


class Releases(Section, frozen=True):
    tracker_label: Annotated[
        LabelName, NO_COMMA, Meta(description="The label of release trackers.")
    ] = "release tracker"
    tracker_template: Annotated[
        str,
        Meta(
            max_length=20_000,
            description="The text of a new tracker, in place of the built-in one. `{version}`,"
            " `{branch}`, `{categories}`, `{phases}` and `{bot}` are filled in.",
        ),
    ] = ""
    entries: Annotated[
        bool, Meta(description="Whether each pick gets a comment of its own on the tracker.")
    ] = True
    announce_shipped: Annotated[
        bool,
        Meta(
            description="Whether the bot announces a final tag on each source PR, and on the"
            " issues that `--fixes` named."
        ),
    ] = True
    phases: Annotated[
        dict[Category, Phase],
        Meta(min_length=1, description="The phases, by name. A release starts in the first."),
    ] = field(default_factory=_default_phases)

    @property
    def uses_approval(self) -> bool:
        return any(phase.require_approval for phase in self.phases.values())


class Config(Section, frozen=True):
    """Pickwick's settings for one repository. Every key is optional."""

    trunk: Annotated[
        str,
        Meta(
            max_length=200,
            description="The branch into which new work is merged. If empty, it is the default"
            " branch.",
        ),
    ] = ""
    labels: Annotated[Labels, Meta(description="The release-notes label check.")] = Labels()
    picks: Annotated[Picks, Meta(description="Cherry-picks.")] = Picks()
    releases: Annotated[Releases, Meta(description="Trackers and phases.")] = Releases()
    audit: Annotated[Audit, Meta(description="The audit.")] = Audit()
    candidates: Annotated[Candidates, Meta(description="What counts as a bug fix.")] = Candidates()
    ci: Annotated[CI, Meta(description="The CI summary.")] = CI()
    cla: Annotated[CLA, Meta(description="The CLA check.")] = CLA()

    @property
    def branch_prefixes(self) -> tuple[str, ...]:
        """Of the trunk and the release branches. A project can have thousands of others."""
        return (self.trunk, *self.picks.branch_prefixes)

    def for_repository(self, default_branch: str) -> "Config":
        """With the trunk filled in, and `picks.branches` saying all about the release branches.

        The trunk is never one. A default branch that is not the trunk is one, unless the file has
        a list of its own.
        """
        trunk, branches = self.trunk or default_branch, self.picks.branches
        if trunk != default_branch and branches == Picks().branches:
            branches += (globs.escape(default_branch),)
        # An exclusion alone would match everything else.
        if branches and trunk:
            branches += (f"!{globs.escape(trunk)}",)
        # `backport-12-to-1.x` is no release branch, though it fits `*.x`.
        if branches and self.picks.branch_name != USUAL_BRANCH_NAME:
            anything = {"number": "+([0-9])?(.+([0-9]))", "branch": "+(?|/)"}
            branches += (f"!{fill(self.picks.branch_name, anything)}",)
        return replace(self, trunk=trunk, picks=replace(self.picks, branches=branches))


class TrunkOnly(Struct, frozen=True):
    """For a command that needs no other key, and so minds no mistake in one."""

    trunk: str = ""


def no_such_trunk(trunk: str) -> str:
    return f"trunk: there is no branch {trunk}. Push it, or correct the key"
