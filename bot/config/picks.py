"""The `picks` section: who may pick what, and how the pick PR is made."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from bot.config.globs import matches
from bot.config.section import Globs, Name, Role, Section, shaped

Category = Annotated[str, shaped(r"^\w[\w.-]*$", "one word, such as hot-fix"), Meta(max_length=40)]


class Picks(Section, frozen=True):
    branches: Annotated[
        Globs,
        Meta(description="The release branches: the only targets of a pick. Never the trunk."),
    ] = (
        "@(release|releases|rel|stable|maint|maintenance|support|lts)/**",
        "@(release|stable|maint|branch)[-_]?(v)[0-9]*",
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
    role: Annotated[Role, Meta(description="The least role that may ask for a pick.")] = "triage"
    authors: Annotated[
        bool, Meta(description="Whether an author without that role gets a plain pick of the PR.")
    ] = True
    request_label: Annotated[
        str,
        shaped(r"^([^{}]*\{branch\}[^{}]*)?$", 'a label with {branch} in it, or "" for none'),
        Meta(
            max_length=60,
            description="A label of this form asks for a pick. Empty turns that off.",
        ),
    ] = "cherry-pick: {branch}"
    copy_labels: Annotated[
        Globs, Meta(description="Labels to copy, beside those that pass the gate.")
    ] = ()
    reviewers: Annotated[
        tuple[Name, ...],
        Meta(description="Logins, or `org/team`, asked to review. A team needs `members: read`."),
    ] = ()
    auto_merge: Annotated[
        Literal["off", "squash", "rebase", "merge"],
        Meta(description="Turn on GitHub's auto-merge for exact picks, with this method."),
    ] = "off"
    on_conflict: Annotated[
        Literal["stop", "draft"],
        Meta(description="`draft` opens the best solution, or else the markers, as a draft PR."),
    ] = "stop"
    sign_off: Annotated[bool, Meta(description="Add the bot's `Signed-off-by` line.")] = False
    verified: Annotated[
        bool, Meta(description="Have GitHub sign the commits. The author moves to a trailer.")
    ] = False

    def is_release_branch(self, name: str) -> bool:
        return matches(name, self.branches)

    def requested_branch(self, label: str) -> str:
        """The branch that a label asks for a pick onto, if it is such a label."""
        if not self.request_label:
            return ""
        before, after = (re.escape(part.strip()) for part in self.request_label.split("{branch}"))
        found = re.fullmatch(rf"{before}\s*(\S+?)\s*{after}", label, re.IGNORECASE)
        return found[1] if found else ""
