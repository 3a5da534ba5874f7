"""A plan as commits for a person's `git cherry-pick`, which then stops where the plan conflicts."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from bot.engine.adapt import adapt, changelogs
from bot.engine.commits import in_words
from bot.engine.exact import shorten
from bot.engine.results import Altered, Choices, Clean, Conflict
from bot.engine.without import files_named, trimmed
from bot.git import messages
from bot.git.commit import Commit, Span
from bot.git.diff import Edit, edits, readable
from bot.git.merge import Merged, merge
from bot.git.repo import Repo
from bot.git.trees import NO_FILE, Entry, files, with_files


@dataclass
class Prepared:
    # Each has its final author and message. Its change is the one against its own parent.
    commits: list[Commit]
    altered: Altered | None = None
    # The files in conflict that `adapt` has settled, where it could not settle all.
    fitted: list[str] = field(default_factory=list)


async def prepare(repo: Repo, plan: Clean | Conflict, choices: Choices) -> Prepared:
    """A conflict must have been planned as a draft, whose commits give the messages."""
    if isinstance(plan, Clean):
        return Prepared(list(plan.commits), plan.altered)
    assert plan.draft_head
    spans = [each.commit.span for each in plan.sources]
    without = await files_named(repo, choices.without, spans, plan.onto)
    assert isinstance(without, frozenset)
    prepared, left_out, rows = Prepared([]), set(without), []
    tree, contested, is_past_conflict = plan.onto, set[str](), False
    for draft in await repo.commits([plan.draft_head], [plan.onto]):
        origin = await repo.commit(messages.origins(draft.message)[-1])
        is_past_conflict = is_past_conflict or origin.id == plan.failed.id
        if not is_past_conflict:
            prepared.commits.append(draft)
            tree = draft.id
            continue
        change, message = await trimmed(repo, origin.span, without), draft.message
        if choices.adapt:
            fit = await _fit(repo, change, tree, contested)
            change, tree = fit.change, fit.tree
            contested |= fit.contested
            left_out |= fit.left_out
            rows += fit.rows
            prepared.fitted += map(readable, fit.paths)
            if fit.paths:
                plain = re.sub(rf"(?m)^{messages.ALTERED} .*\n", "", message)
                words = in_words(_altered(True, left_out, rows))
                message = messages.with_trailers(plain, [f"{messages.ALTERED} {words}"])
        prepared.commits.append(await _as_commit(repo, change, origin, draft, message))
    if choices.adapt and not contested:
        # The engine has found that this is no solution, such as tests without their fix.
        return await prepare(repo, plan, replace(choices, adapt=False))
    if prepared.fitted or left_out:
        prepared.altered = _altered(bool(prepared.fitted), left_out, rows)
    return prepared


def _altered(adapted: bool, left_out: Collection[str], rows: list[str]) -> Altered:
    return Altered(adapted, None, tuple(sorted(map(readable, left_out))), shorten(rows))


@dataclass
class _Fit:
    change: Span
    # What it gives, with markers in the files that are still contested.
    tree: str
    contested: set[str]
    paths: list[str] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)
    rows: list[str] = field(default_factory=list)


async def _fit(repo: Repo, change: Span, onto: str, contested: Collection[str]) -> _Fit:
    """Adapt file by file. The change then starts from the target's own version of such a file."""
    merged = await merge(repo, change, onto)
    (changed,) = await edits(repo, [change])
    fit = _Fit(change, merged.tree, set(merged.conflicts))
    old: dict[str, Entry] = {}
    new: dict[str, Entry] = {}
    notes = await changelogs(repo, change, onto) if merged.conflicts else {}
    for path, versions in (notes | merged.versions).items():
        # One that either side has renamed is left to the person.
        if path in contested or changed.get(path) != Edit(versions.base, versions.source):
            continue
        alone = Merged(merged.tree, {path: merged.conflicts.get(path, "content")}, {path: versions})
        adapted = await adapt(repo, change, alone)
        if adapted and (path in merged.conflicts or adapted.tree != merged.tree):
            old[path] = versions.target
            new[path] = (await files(repo, adapted.tree, [path])).get(path, NO_FILE)
            fit.left_out.update(adapted.left_out)
            fit.rows += adapted.rows
    if new:
        fit.change = Span(
            await with_files(repo, change.old, old), await with_files(repo, change.new, new)
        )
        fit.tree = await with_files(repo, merged.tree, new)
        fit.paths, fit.contested = list(new), fit.contested - new.keys()
    return fit


async def _as_commit(
    repo: Repo, change: Span, origin: Commit, draft: Commit, message: str
) -> Commit:
    trees, parents = await repo.trees(change), origin.parents[:1]
    people, write = (draft.author_line, draft.committer_line), repo.workspace.write_commit
    if change.old != origin.span.old:
        parents = (write(trees[change.old], parents, *people, "Before the pick\n").id,)
    return write(trees[change.new], parents, *people, message)
