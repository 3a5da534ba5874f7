"""Findings that someone with write access has decided against, and why."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct
from packaging.utils import canonicalize_version
from packaging.version import Version

from bot.commands import replies
from bot.domain.findings import Name, is_called
from bot.runtime.context import Context
from bot.store.records import Kind, Records

# What one release can do without, the next may be waiting for.
_OF_ONE_RELEASE = ("request", "planned", "issue")


class Dismissal(Struct, frozen=True):
    """Also in the marker of the reply to `dismiss`, so it is a stored format."""

    branch: str
    # `#12`, or a commit id.
    finding: str
    # Of the findings that had this name. Later news of the same PR is a new finding.
    kinds: tuple[str, ...]
    reason: str
    user: str
    # When it was asked for, by GitHub's clock, and the comment's id, which counts up.
    order: tuple[float, int]
    is_undone: bool = False
    # Of the tracker that it was made on.
    version: str = ""

    def covers(self, kind: str, version: Version) -> bool:
        is_for_it = kind not in _OF_ONE_RELEASE or self.version == canonicalize_version(version)
        return kind in self.kinds and is_for_it


_DISMISSALS = Kind("dismissal", Dismissal, bucket=lambda each: each.branch)


@dataclass(frozen=True)
class Dismissals:
    by_comment: Sequence[Dismissal]
    in_config: Mapping[str, str]
    version: Version

    @classmethod
    async def read(cls, ctx: Context, branch: str, version: Version) -> "Dismissals":
        said = sorted(await ctx.records.all(_DISMISSALS, bucket=branch), key=lambda d: d.order)
        return cls(said, (await ctx.config()).audit.dismissed.get(branch, {}), version)

    def of(self, kind: str, names: Collection[Name]) -> tuple[str, str] | None:
        """The reason, and who gave it. That is nobody for the config's."""
        said = [
            d
            for d in self.by_comment
            if d.covers(kind, self.version) and is_called(d.finding, names)
        ]
        if said and not said[-1].is_undone:
            return said[-1].reason, said[-1].user
        return next(((why, "") for n, why in self.in_config.items() if is_called(n, names)), None)


async def store(records: Records, new: Dismissal) -> None:
    """A missed comment must not undo a later one."""
    await records.change(
        _DISMISSALS, _key(new), lambda known: known if known and known.order > new.order else new
    )


async def lost(ctx: Context, number: int) -> list[tuple[str, Dismissal]]:
    """What a thread's replies know and the database does not, each with its comment's id."""
    return [
        (reply_to.reply, noted)
        for reply_to, noted in await replies.notes_on(ctx, number, Dismissal)
        if not (known := await ctx.records.get(_DISMISSALS, _key(noted)))
        or known.order < noted.order
    ]


def _key(dismissal: Dismissal) -> str:
    return ":".join([dismissal.branch, dismissal.version, dismissal.finding, *dismissal.kinds])
