"""Notes for someone with a clone, and no token."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bot.config.picks import Picks
from bot.domain.clones import Clone, open_clone
from bot.git.errors import UnknownObject
from bot.notes.changes import NoLookup, range_between
from bot.notes.compile import compile_notes
from bot.notes.grouping import ONE_LIST
from bot.notes.model import Notes
from bot.spelling import nearest

_UNKNOWN = [
    "Labels. So there are no headings, and a change that is labelled as needing no note is listed.",
    "The titles and descriptions of pull requests. A commit's subject stands for the title, and a"
    " note counts only if the commit's message has it.",
    "Logins. Authors have the names that git has.",
    "The pull request of a commit that names none, as after a rebase.",
    "The source of a pick that only its pull request names, if their lines differ.",
]
_NO_TRUNK = (
    "Which branch is the trunk. So picks are not traced to their sources, and its reverts are not"
    " seen. Fetch it, or name it with --trunk."
)


class _Rules(Struct):
    picks: Picks = Picks()


async def notes_in_clone(directory: Path, since: str, until: str, trunk: str | None) -> Notes:
    async with open_clone(directory) as clone:
        tags = await clone.repo.tags()
        ends = [await _resolve(clone, name, tags) for name in (since, until)]
        name = await clone.trunk(trunk) if trunk or clone.default_branch else ""
        rules = (await clone.config(_Rules)).picks
        branches = [
            sha
            for each, sha in clone.tips.items()
            if each != name and rules.is_release_branch(each)
        ]
        span = await range_between(
            clone.repo, (since, until), ends, clone.tips.get(name, ends[1]), branches, tags
        )
        notes = await compile_notes(clone.repo, NoLookup(), span, ONE_LIST, since, until)
    return replace(notes, unknown=_UNKNOWN if name else [*_UNKNOWN, _NO_TRUNK])


async def _resolve(clone: Clone, text: str, tags: dict[str, str]) -> str:
    if text in clone.tips and text not in tags:
        await clone.freshen(text)
        return clone.tips[text]
    if sha := await clone.repo.resolve(text):
        return sha
    guess = "".join(f" Did you mean {each}?" for each in nearest(text, clone.tips | tags)[:1])
    raise UnknownObject(f"this clone has no tag, branch or commit {text!r}.{guess}")
