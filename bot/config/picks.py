"""The `picks` section: who may pick what, and how the pick PR is made."""

from typing import Annotated, Literal

from msgspec import Meta, field

from bot.config.globs import matches, prefixes
from bot.config.section import Globs, LabelName, Name, Role, Section, shaped
from bot.config.templates import FIELD, fill, read, with_fields

Category = Annotated[str, shaped(r"^\w[\w.-]*$", "one word, such as hot-fix"), Meta(max_length=40)]

MAX_LABEL_CHARACTERS = 50
USUAL_TITLE = "[{branch}] {title}"
USUAL_BRANCH_NAME = "pickwick/{number}/{branch}"
PULL_FIELDS = ("title", "number", "branch", "author")

# More could make a match slow.
_MAX_LABEL_FIELDS = 3
_ANY_BRANCH = {"branch": r"\S+?"}

_StatusLabel = Annotated[str, Meta(max_length=MAX_LABEL_CHARACTERS), with_fields("branch")]


class StatusLabels(Section, frozen=True):
    open: Annotated[
        _StatusLabel,
        Meta(
            description="The label for the source PR while its pick is open. If empty, there is"
            " none."
        ),
    ] = ""
    merged: Annotated[
        _StatusLabel,
        Meta(description="The label for the source PR when the release branch has the change."),
    ] = ""
    needs_person: Annotated[
        _StatusLabel,
        Meta(
            description="The label for the source PR after a conflict, a failure or a refusal,"
            " or while its pick is a draft."
        ),
    ] = ""

    def __post_init__(self) -> None:
        if any(FIELD.fullmatch(form.strip()) or form.count("{") > 1 for form in self.forms):
            raise ValueError("a status label needs words of its own, and has {branch} once at most")

    @property
    def forms(self) -> list[str]:
        return list(filter(None, (self.open, self.merged, self.needs_person)))

    @staticmethod
    def name(form: str, branch: str) -> str:
        return fill(form, {"branch": branch})[:MAX_LABEL_CHARACTERS].strip()


def _check_label_branches(rules: dict[str, list[str]]) -> None:
    for label, branches in rules.items():
        fields = FIELD.findall(label)
        for name in (label, *branches):
            if len(own := FIELD.findall(name)) > min(len(set(own)), _MAX_LABEL_FIELDS):
                raise ValueError(f"{name} may have {_MAX_LABEL_FIELDS} fields, each of them once")
        if unknown := [name for b in branches for name in FIELD.findall(b) if name not in fields]:
            raise ValueError(f"the label {label} has no field {{{unknown[0]}}}")


class Picks(Section, frozen=True):
    branches: Annotated[
        Globs,
        Meta(
            description="The release branches. The bot picks only onto these, and never onto"
            " the trunk."
        ),
    ] = (
        "@(release|releases|rel|stable|maint|maintenance|support|lts)/**",
        "@(release|stable|maint|branch)[-_]?(v)[0-9]*",
        "rel[-_]?(v)+([0-9])[._]+([0-9._x])",
        "?(v)+([0-9]).+([0-9.x])?(-stable|-maintenance)",
        "+([0-9-])-stable",
    )
    categories: Annotated[
        tuple[Category, ...], Meta(min_length=1, description="The values of `-c`.")
    ] = ("regression", "critical", "fixnewfeature", "docs", "release", "examples", "testci")
    require_category: Annotated[bool, Meta(description="Whether `-c` must be given.")] = True
    recommend_fixes: Annotated[
        tuple[Category, ...],
        Meta(description="Categories for which the reply recommends `--fixes`."),
    ] = ("regression", "critical", "fixnewfeature")
    role: Annotated[
        Role, Meta(description="The lowest repository role that can ask for a pick.")
    ] = "triage"
    authors: Annotated[
        bool,
        Meta(description="Whether a PR's author can ask for a plain pick of it without that role."),
    ] = True
    request_label: Annotated[
        str,
        shaped(r"^([^{}]*\{branch\}[^{}]*)?$", 'a label with {branch} in it, or "" for none'),
        Meta(
            max_length=60,
            description="A label of this form asks for a pick. If empty, no such label does.",
        ),
    ] = "cherry-pick: {branch}"
    label_branches: Annotated[
        dict[Annotated[str, Meta(min_length=1, max_length=80)], tuple[Name, ...]],
        Meta(
            max_length=100,
            extra={"check": _check_label_branches},
            description="Other labels that ask for picks, each with its branches. Both may have"
            " fields, such as `{version}`.",
        ),
    ] = field(default_factory=dict)
    slash_commands: Annotated[
        bool, Meta(description="Whether `/backport BRANCH…` and `/cherry-pick BRANCH…` work.")
    ] = False
    require_decision: Annotated[
        bool,
        Meta(
            description="Add a check that each PR to the trunk has a request for a pick, or the"
            " label in `no_backport_label`."
        ),
    ] = False
    no_backport_label: Annotated[
        LabelName, Meta(description="The label for a PR that no release needs.")
    ] = "no backport"
    title: Annotated[
        Annotated[str, with_fields(*PULL_FIELDS, once=["title"])],
        Meta(
            max_length=120,
            description="The title of a pick PR. `{title}`, `{number}` and `{author}` come from"
            " the source PR, and `{branch}` is the release branch.",
        ),
    ] = USUAL_TITLE
    body: Annotated[
        Annotated[str, with_fields(*PULL_FIELDS)],
        Meta(
            max_length=5000,
            description="More text for the description of a pick PR, with the same fields as"
            " `title`.",
        ),
    ] = ""
    branch_name: Annotated[
        Annotated[str, with_fields("number", "branch", once=["number", "branch"])],
        shaped(
            r"^(?!refs/|.*(\.\.|//|/\.|\.lock(/|$)|[./]$))\w([\w./+-]|\{\w+\})*$",
            "a branch name that starts with a word, such as backport-{number}-to-{branch}",
        ),
        Meta(max_length=100, description="The name of a pick PR's branch."),
    ] = USUAL_BRANCH_NAME
    add_labels: Annotated[
        tuple[LabelName, ...], Meta(description="Labels that every pick PR gets.")
    ] = ()
    status_labels: Annotated[
        StatusLabels,
        Meta(description="Labels that show the state of its picks on the source PR."),
    ] = StatusLabels()
    copy_milestone: Annotated[
        bool, Meta(description="Whether a pick PR gets its source's milestone.")
    ] = False
    copy_reviewers: Annotated[
        bool,
        Meta(description="Whether the reviewers of the source PR are asked to review the pick."),
    ] = False
    copy_labels: Annotated[
        Globs,
        Meta(
            description="More labels to copy from the source PR. Labels that pass the label"
            " check are always copied."
        ),
    ] = ()
    reviewers: Annotated[
        tuple[Name, ...],
        Meta(
            description="People, or teams as `org/team`, to ask for a review of each pick. A"
            " team needs the App's `members: read` permission."
        ),
    ] = ()
    auto_merge: Annotated[
        Literal["off", "squash", "rebase", "merge"],
        Meta(description="Turn on GitHub's auto-merge for exact picks, with this method."),
    ] = "off"
    on_conflict: Annotated[
        Literal["stop", "draft"],
        Meta(
            description="On a conflict, `stop` pushes nothing. `draft` opens a draft PR with"
            " the best solution, or with the conflict markers."
        ),
    ] = "stop"
    sign_off: Annotated[bool, Meta(description="Add the bot's `Signed-off-by` line.")] = False
    verified: Annotated[
        bool, Meta(description="Have GitHub sign the commits. The author moves to a trailer.")
    ] = False

    def __post_init__(self) -> None:
        asking = {form.casefold() for form, _ in self._label_rules}
        for form in (*self.status_labels.forms, self.no_backport_label):
            if form.casefold() in asking:
                raise ValueError(f"the label {form} asks for a pick, so it can have no other use")

    @property
    def branch_prefixes(self) -> tuple[str, ...]:
        return prefixes(self.branches)

    def is_release_branch(self, name: str) -> bool:
        return matches(name, self.branches)

    def is_status_label(self, label: str) -> bool:
        """Only with a release branch's name, since the bot removes these."""
        for form in self.status_labels.forms:
            if (found := read(form, label, _ANY_BRANCH)) is not None:
                is_cut = len(label) == MAX_LABEL_CHARACTERS
                if not found or is_cut or self.is_release_branch(found["branch"]):
                    return True
        return False

    def requested_branches(self, label: str) -> list[str]:
        """Those that a label asks for a pick onto. A label that is named in full comes first."""
        if label.casefold() == self.no_backport_label.casefold() or self.is_status_label(label):
            return []
        for form, branches in sorted(self._label_rules, key=lambda rule: "{" in rule[0]):
            if (found := read(form, label, _ANY_BRANCH)) is not None:
                return list(dict.fromkeys(fill(branch, found) for branch in branches))
        return []

    def asks_for(self, label: str, branch: str) -> bool:
        return branch.casefold() in map(str.casefold, self.requested_branches(label))

    def label_for(self, branch: str) -> str:
        """One that asks for this branch alone, and that GitHub allows. Empty if there is none."""
        for form, branches in self._label_rules:
            found = read(branches[0], branch, _ANY_BRANCH) if branches else None
            label = "" if found is None else fill(form, found)
            if len(label) <= MAX_LABEL_CHARACTERS and self.requested_branches(label) == [branch]:
                return label
        return ""

    @property
    def _label_rules(self) -> list[tuple[str, tuple[str, ...]]]:
        usual = [(self.request_label, ("{branch}",))] if self.request_label else []
        return [*self.label_branches.items(), *usual]

    def branch_by_hand(self, source: object, target: str) -> str:
        """For a person's pick. Never `pickwick/…`, which rules may keep for the bot."""
        if self.branch_name == USUAL_BRANCH_NAME:
            return f"pick-{source}-{target.replace('/', '-')}"
        return fill(self.branch_name, {"number": source, "branch": target})
