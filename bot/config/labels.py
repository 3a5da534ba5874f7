"""The `labels` section: the gate, the `label` command and automatic labels."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from bot.config.section import Globs, LabelName, Name, Section, shaped


class AutoLabel(Section, frozen=True):
    label: Annotated[LabelName, Meta(description="An existing label to add.")]
    paths: Annotated[
        Globs, Meta(description="Add the label if the PR changes a path that matches.")
    ] = ()
    titles: Annotated[
        tuple[Name, ...],
        Meta(
            description="Add the label if the title matches, in any letter case. `*` is any text."
        ),
    ] = ()

    def __post_init__(self) -> None:
        if not self.paths and not self.titles:
            raise ValueError("a rule needs paths or titles")


class Labels(Section, frozen=True):
    mode: Annotated[
        Literal["require", "advise", "off"],
        Meta(
            description="What happens to a PR without a label: the check fails (`require`), is"
            " neutral (`advise`), or does not run (`off`)."
        ),
    ] = "require"
    prefix: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=44,
            description="The start of a release-notes label. Such a label passes the check.",
        ),
    ] = "release notes:"
    exempt: Annotated[
        tuple[LabelName, ...], Meta(description="Other labels that pass the check.")
    ] = ()
    ignore_bots: Annotated[bool, Meta(description="Whether PRs by bots need no label.")] = True
    ignore_authors: Annotated[
        tuple[Name, ...], Meta(description="Logins whose PRs need no label.")
    ] = ()
    branches: Annotated[Globs, Meta(description="Base branches whose PRs need a label.")] = ("**",)
    grace_seconds: Annotated[
        float,
        Meta(
            ge=0, le=86400, description="How long the bot waits before it asks for a missing label."
        ),
    ] = 5
    policy_url: Annotated[
        str,
        shaped(r"^(https?://\S+)?$", "an address that starts with https:// and has no spaces"),
        Meta(
            max_length=500,
            description="The project's page on release notes, linked from the comment.",
        ),
    ] = ""
    allow: Annotated[
        Globs, Meta(description="Other labels that authors may set on their own PRs.")
    ] = ()
    auto: Annotated[tuple[AutoLabel, ...], Meta(description="Rules that add labels to PRs.")] = ()

    @property
    def none_label(self) -> str:
        """The label for a change that the notes leave out."""
        joiner = "" if self.prefix.endswith((" ", "/", "-", "_")) else " "
        return f"{self.prefix}{joiner}none"

    def topic(self, label: str) -> str:
        """What follows the prefix, or nothing if this is no release-notes label."""
        has_prefix = label.lower().startswith(self.prefix.lower())
        return label[len(self.prefix) :].strip() if has_prefix else ""

    def passing(self, labels: Iterable[str]) -> list[str]:
        """Those of `labels` that satisfy the gate."""
        exempt = {label.casefold() for label in self.exempt}
        return [label for label in labels if self.topic(label) or label.casefold() in exempt]

    def is_none(self, label: str) -> bool:
        return self.topic(label).casefold() == "none"

    def topics(self, labels: Iterable[str]) -> list[str]:
        """Those of `labels` that put a change in the notes."""
        return [label for label in labels if self.topic(label) and not self.is_none(label)]

    def outweighed(self, labels: Sequence[str]) -> list[str]:
        """`none`, if it is beside a topic. A lost note does more harm than one too many."""
        return list(filter(self.is_none, labels)) if self.topics(labels) else []
