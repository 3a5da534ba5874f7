"""Leave some files out of a change."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from bot.engine.results import NotInChange
from bot.git.commit import Span
from bot.git.diff import Edit, edits, find_renames, readable
from bot.git.merge import merge
from bot.git.repo import Repo
from bot.git.trees import with_files


async def files_named(
    repo: Repo, typed: Sequence[str], changes: Sequence[Span], onto: str
) -> frozenset[str] | NotInChange:
    """The changed files that a person means. A file that is renamed goes under both names."""
    if not typed:
        return frozenset()
    changed = await edits(repo, changes)
    names = {path: {path} for each in changed for path in each}
    for moves in await find_renames(repo, changed):
        for new, old in moves.items():
            names[new] = names[old] = names[new] | names[old]
    # A conflict is reported under the file's name on the target.
    for change, each in zip(changes, changed, strict=True):
        for path, versions in (await merge(repo, change, onto)).versions.items():
            same = {
                own for own, edit in each.items() if edit == Edit(versions.base, versions.source)
            }
            names.setdefault(path, same)
    found = {text: _meant(text, names) for text in typed}
    if unknown := tuple(text for text in found if not found[text]):
        return NotInChange(unknown, tuple(sorted({readable(p) for e in changed for p in e})))
    return frozenset(own for paths in found.values() for path in paths for own in names[path])


async def trimmed(repo: Repo, change: Span, paths: Collection[str]) -> Span:
    """The change, less its edits of these files."""
    (changed,) = await edits(repo, [change]) if paths else [{}]
    restored = {path: edit.old for path, edit in changed.items() if path in paths}
    return Span(change.old, await with_files(repo, change.new, restored)) if restored else change


def _meant(text: str, paths: Collection[str]) -> list[str]:
    """A name is taken as it stands before it is taken as a pattern."""
    plain = "/".join(
        part for part in text.strip().replace("\\", "/").split("/") if part not in ("", ".")
    )
    named = [p for p in paths if readable(p) == text or f"{readable(p)}/".startswith(f"{plain}/")]
    return named or [path for path in paths if fnmatchcase(readable(path), plain)]
