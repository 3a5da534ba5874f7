"""Each release's last change of phase: in the database, and in the name of a git ref.

Someone with triage access can hide a tracker, and its comments can be deleted. A ref needs write
access, and a new database finds it without knowing the tracker. Its name is a stored format.
"""

import re
from collections.abc import Iterable

import structlog
from msgspec import Struct
from packaging.utils import canonicalize_version
from packaging.version import Version

from bot.domain.releases import belongs, branch_product, branch_series
from bot.git.repo import Repo
from bot.github.errors import Refused
from bot.github.limits import Priority
from bot.github.models import GitRef, comment_order
from bot.runtime.context import Context
from bot.runtime.router import Router
from bot.store.records import Kind

log = structlog.get_logger()
router = Router()

NUMBERS = r"[0-9]{1,9}(?:\.[0-9]{1,9})*"

_FOLDER = "pickwick/phases/"
_REF = re.compile(
    rf"(?P<product>[^/@]*)@(?P<version>{NUMBERS})"
    r"/(?P<tracker>[0-9]{1,9}),(?P<at>[0-9]+),(?P<comment>[0-9]*),(?P<user>[^,]*),(?P<name>[^,]*)"
)


class PhaseChange(Struct, frozen=True):
    product: str
    version: str
    # Empty for the first phase.
    name: str
    # Where it was asked for, by whom, and at what time of GitHub's. Format 1 has only the tracker.
    tracker: int
    comment: str = ""
    user: str = ""
    at: int = 0

    @property
    def release(self) -> str:
        return f"{self.product}@{canonicalize_version(self.version)}"

    @property
    def order(self) -> tuple[float, int, str]:
        return comment_order(self.at, self.comment)

    def is_for(self, branch: str) -> bool:
        is_of_series = belongs(Version(self.version), branch_series(branch))
        return is_of_series and self.product == branch_product(branch)


# By release.
PHASE_CHANGES = Kind("phase-change", PhaseChange)


async def store(ctx: Context, change: PhaseChange) -> PhaseChange:
    """Gives the one that holds. A missed command must not undo a later one."""
    held = await ctx.records.change(
        PHASE_CHANGES,
        change.release,
        lambda known: known if known and known.order > change.order else change,
    )
    await ctx.enqueue(save.task(release=change.release))
    return held or change


async def saved_changes(repo: Repo) -> list[PhaseChange]:
    return list(_read(await repo.refs(f"refs/{_FOLDER}")).values())


@router.job("phase.save", key="phase:{release}", priority=Priority.COMMAND, silent=True)
async def save(ctx: Context, *, release: str) -> None:
    if not (change := await ctx.records.get(PHASE_CHANGES, release)):
        return
    try:
        refs = await ctx.github.get("git/matching-refs/{+name}", list[GitRef], name=_FOLDER)
        found = _read(each.ref.removeprefix(f"refs/{_FOLDER}") for each in refs)
        saved = {name: each for name, each in found.items() if each.release == release}
        # A new database may not have read that one yet.
        if any(each.order > change.order for each in saved.values()):
            return
        if _name(change) not in saved:
            # Only the name says anything, but a ref has to point somewhere.
            tip = await ctx.github.get("git/ref/heads/{name}", GitRef, name=await ctx.trunk())
            ref = {"ref": f"refs/{_FOLDER}{_name(change)}", "sha": tip.object.sha}
            await ctx.github.send("POST", "git/refs", ref)
        for name in saved.keys() - {_name(change)}:
            await ctx.github.delete(f"git/refs/{_FOLDER}{{name}}", name=name)
    except Refused as refusal:
        log.warning("phase not saved in a ref", release=release, reason=str(refusal))


def _name(change: PhaseChange) -> str:
    # A ref cannot have every dot that a phase's name can.
    name, comment = change.name.replace(".", "+"), change.comment.removeprefix("comment:")
    about = f"{change.tracker},{change.at},{comment},{change.user},{name}"
    return f"{change.product}@{change.version}/{about}"


def _read(names: Iterable[str]) -> dict[str, PhaseChange]:
    return {
        found[0]: PhaseChange(
            product=found["product"],
            version=found["version"],
            name=found["name"].replace("+", "."),
            tracker=int(found["tracker"]),
            comment=found["comment"] and f"comment:{found['comment']}",
            user=found["user"],
            at=int(found["at"]),
        )
        for found in filter(None, map(_REF.fullmatch, names))
    }
