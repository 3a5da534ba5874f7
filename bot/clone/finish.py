"""`--continue` and `--abort`. The person may have gone on with git alone in the meantime."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bot.clone import outcomes
from bot.clone.checkout import Checkout, Stop
from bot.clone.publish import publish
from bot.clone.remotes import Site
from bot.clone.start import Say, advance, category_of, refuse_overwriting
from bot.clone.state import State, current
from bot.engine.exact import mismatch
from bot.engine.without import trimmed
from bot.git import messages
from bot.git.commit import Commit, Span
from bot.git.compare import shares_lines
from bot.git.diff import adds_markers, edits, patches, readable
from bot.git.local import LocalRepo, open_local
from bot.git.repo import HEADS
from bot.markdown import one_line
from bot.picks.description import Publication

_TRAILER = re.compile(
    rf"\(cherry picked from commit |{messages.ALTERED}|(?:Co-authored|Signed-off)-by:", re.I
)


async def resume(checkout: Checkout, site: Site, category: str, fixes: str, say: Say) -> bool:
    """False if a conflict is left."""
    state = current(checkout)
    state.category = category_of(category, state.categories) or state.category
    state.fixes = fixes or state.fixes
    state.save(checkout)
    if checkout.operation not in ("", "cherry-pick"):
        raise Stop(f"git {checkout.operation} is in progress. Finish it first")
    async with open_local(checkout.root) as repo:
        if not checkout.unmerged():
            _refuse_loose_changes(checkout)
            if paths := await _marked(repo, checkout, state):
                then = "`git add`" if checkout.id("CHERRY_PICK_HEAD") else "`git commit -a --amend`"
                say(f"Conflict markers are left in:\n{outcomes.listed(paths)}")
                say(f"Remove them, and run {then}. Then run:\n  pickwick pick --continue")
                return False
            # A build may have made such files since the start.
            later = tuple(checkout.still_to_pick())
            coming = await edits(repo, [c.span for c in state.commits if c.id.startswith(later)])
            refuse_overwriting(checkout, "HEAD", (path for each in coming for path in each))
        if conflict := advance(checkout, state):
            say(conflict)
            return False
        change = await _completed(repo, checkout, state, say)
    if rows := outcomes.differences(change.altered, change.mismatch):
        say("\n".join(rows))
    await publish(checkout, site, state, change, say)
    return True


def abort(checkout: Checkout, say: Say) -> None:
    state = current(checkout)
    if checkout.operation not in ("", "cherry-pick"):
        raise Stop(f"git {checkout.operation} is in progress. Finish it first")
    has_branch = state.left_branch in checkout.refs(HEADS)
    back = [state.left_branch] if has_branch else ["--detach", state.left_commit or state.onto]
    tip = HEADS + state.left_branch if has_branch else back[-1]
    # Changes to other files are the person's own, and stay in the work tree.
    changed = {*checkout.staged(), *checkout.unstaged()}
    own = changed.intersection([*state.paths, *checkout.unmerged()])
    if blocking := (changed - own).intersection(checkout.differing("HEAD", tip, "--")):
        raise Stop(
            f"nothing was dropped: your changes to these files cannot be taken to {back[-1]}."
            f" Undo them, or keep them elsewhere first:\n{outcomes.listed(sorted(blocking))}"
        )
    # Before anything is undone, since a later step may fail.
    if (saved := checkout.snapshot()) != state.onto:
        say(f"To see again what you had: git switch --detach {saved[:12]}")
    checkout.on_paths("restore", "--staged", paths=set(checkout.staged()) - own)
    checkout.on_paths("add", "-u", paths=own.intersection(checkout.unstaged()))
    checkout.run("reset", "-q", "--merge")
    if checkout.operation:
        checkout.run("cherry-pick", "--quit")
    checkout.run("switch", "--no-overwrite-ignore", *back)
    checkout.run("branch", "-D", state.branch)
    state.forget(checkout)
    say(f"The pick is dropped, and you are back on {back[-1]}.")


def _refuse_loose_changes(checkout: Checkout) -> None:
    """What was tested must be what is pushed, and nothing is committed that was not added."""
    is_resolving = checkout.id("CHERRY_PICK_HEAD")
    if paths := checkout.unstaged() or ([] if is_resolving else checkout.staged()):
        step = "run `git add` on them" if is_resolving else "commit them"
        raise Stop(
            f"these files have changes that the pick does not contain:\n{outcomes.listed(paths)}\n"
            f"If they belong to it, {step}. If not, undo them. Then: pickwick pick --continue"
        )


async def _own_commits(repo: LocalRepo, checkout: Checkout, state: State) -> list[Commit]:
    """The person may have rebased the branch on a newer target."""
    space = f"refs/remotes/{state.remote}/" if state.remote else HEADS
    bases = filter(None, [state.onto, checkout.id(space + state.target)])
    return await repo.commits([checkout.id("HEAD")], bases)


async def _marked(repo: LocalRepo, checkout: Checkout, state: State) -> list[str]:
    """In the index, which holds what is committed and what is about to be."""
    base = await repo.fork_point(await _own_commits(repo, checkout, state)) or checkout.id("HEAD")
    repo.made_tree(tree := checkout.run("write-tree"))
    spans = [each.commit.span for each in state.sources]
    made, *wanted = await patches(repo, [Span(base, tree), *spans])
    return adds_markers(made, wanted)


async def _completed(repo: LocalRepo, checkout: Checkout, state: State, say: Say) -> Publication:
    """Give each commit its author and trailers, and compare the whole with its sources."""
    own = await _own_commits(repo, checkout, state)
    plans = await _plans_of(repo, own, [c for c in state.commits if c.id not in state.skipped])
    held = (plan for each in plans.values() for plan in each)
    carried = {sha for plan in held for sha in messages.origins(plan.message)}
    sources = [s for s in state.sources if carried & {c.id for c in (s.commit, *s.brought)}]
    if not any(map(state.is_asked_for, sources)):
        raise Stop(
            f"nothing was pushed: {state.branch} has no commit of the change that you asked for."
            " To drop the pick: pickwick pick --abort"
        )
    for plan in state.commits:
        if messages.origins(plan.message)[-1] not in carried:
            say(f'"{one_line(plan.subject)}" is left out: the branch has no commit for it.')

    new: dict[str, str] = {}
    for commit in own:
        fixed = _like(commit, plans[commit.id]) if plans[commit.id] else commit
        if fixed != commit or new.keys() & set(commit.parents):
            new[commit.id] = checkout.write_commit(fixed, (new.get(p, p) for p in commit.parents))
    head, base = new.get(own[-1].id, own[-1].id), await repo.fork_point(own) or state.onto
    if new:
        checkout.run("update-ref", "-m", "pickwick: add the trailers", "HEAD", head, own[-1].id)

    altered, wrong = state.altered, state.mismatch
    if own[-1].tree != state.tree:
        wrong = await mismatch(repo, Span(base, head), await _intended(repo, state))
        # That showed the plan, which the person has gone beyond.
        altered = altered and replace(altered, difference="")
    return Publication(head, base, sources, mismatch=wrong, altered=altered)


async def _intended(repo: LocalRepo, state: State) -> list[Span]:
    left_out = state.altered.left_out if state.altered else ()
    spans = [each.commit.span for each in state.sources]
    paths = {path for each in await edits(repo, spans) for path in each}
    return [await trimmed(repo, s, {p for p in paths if readable(p) in left_out}) for s in spans]


async def _plans_of(
    repo: LocalRepo, own: Sequence[Commit], planned: Sequence[Commit]
) -> dict[str, list[Commit]]:
    """The planned commits that each one holds.

    `git commit -m` loses the trailers, a reset the author too, and a squash makes several one.
    """
    found: dict[str, list[Commit]] = {commit.id: [] for commit in own}
    singles = [commit for commit in own if not commit.is_merge]
    unnamed = []
    for plan in planned:
        origin = messages.origins(plan.message)[-1]
        if holder := next((c for c in singles if origin in messages.origins(c.message)), None):
            found[holder.id].append(plan)
        else:
            unnamed.append(plan)
    for plan in unnamed:
        wanted, *made = await patches(repo, [plan.span, *(commit.span for commit in singles)])
        pairs = list(zip(singles, made, strict=True))
        free = [(c, patch) for c, patch in pairs if not found[c.id] and patch.keys() & wanted]
        likely = [c for c in singles if not found[c.id] and c.author_line == plan.author_line]
        likely += [c for c, patch in [*free, *pairs] if shares_lines(wanted, patch)]
        if holder := next(iter([*likely, *(commit for commit, _ in free)]), None):
            found[holder.id].append(plan)
    return found


def _like(commit: Commit, plans: Sequence[Commit]) -> Commit:
    """The person's own words stay."""
    # `git commit --no-edit` keeps git's comments.
    message = re.sub(r"\n+# Conflicts:\n(?:#.*\n?)*\Z", "\n", commit.message)
    first = plans[0]
    author = commit.author_line if commit.author == first.author else first.author_line
    rows = [row for p in plans for row in p.message.rstrip().rpartition("\n\n")[2].split("\n")]
    rows += [f"Co-authored-by: {p.author}" for p in plans if p.author != first.author]
    if missing := [r for r in dict.fromkeys(rows) if _TRAILER.match(r) and r not in message]:
        message = messages.with_trailers(message, missing)
    return replace(commit, author_line=author, message=message)
