"""Find the picks of a change on other release branches, where its conflict may be resolved."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass

from bot.concurrency import paced
from bot.engine.results import Reused
from bot.git.commit import Commit, Person, Span, by_id, walk
from bot.git.compare import text_lines
from bot.git.diff import adds_markers, patches
from bot.git.repo import Repo
from bot.history import references
from bot.history.changes import Change, changes_of
from bot.history.origin import Tracer
from bot.history.reverts import Timeline
from bot.history.sources import Landing, Project


@dataclass(frozen=True)
class EarlierPick:
    reused: Reused
    # What to apply, in order.
    spans: tuple[Span, ...]


async def release_tips(repo: Repo, project: Project, onto: str) -> list[tuple[str, str]]:
    return [
        (name, tip)
        for name, tip in dict.fromkeys(await repo.branch_tips(*project.release_prefixes))
        if name != project.trunk and tip != onto and project.is_release_branch(name)
    ]


async def earlier_picks(
    repo: Repo,
    project: Project,
    landing: Landing,
    onto: str,
    tips: Sequence[tuple[str, str]],
    trunk: Sequence[Commit],
) -> AsyncGenerator[EarlierPick]:
    """The newest first, since picks go from branch to older branch. Use it with `aclosing`."""
    source = landing.commits[-1].id
    known = by_id(await repo.commits((tip for _, tip in tips), [source, onto]))
    sources = [*landing.changes, *landing.originals]
    names = {name for each in sources for name in each.names(project.repository)}
    claims = {c.id async for c in paced(known.values()) if _names(c, project) & names}
    found = []
    async for name, tip in paced(tips if claims else ()):
        commits = walk(known, [tip])
        # A branch that has the source itself has no pick of it.
        if claims & by_id(commits).keys() and not any(source in c.parents for c in commits):
            found.append((name, commits, [c for c in changes_of(commits) if c.id in claims]))
    tracer = Tracer(repo, sources, project.repository)
    found.sort(key=lambda each: each[2][-1].commit.committed_at, reverse=True)
    for name, commits, claiming in found:
        picks = _whole(list(await tracer.trace(claiming)), commits)
        # Another change that was squashed with it would come along, unasked and unchecked.
        origins = {sha for pick in picks for sha in references.picked_commits(pick.commit.message)}
        others = tuple(sha for sha in origins if references.commit_name(sha) not in names)
        if others and any(c.id.startswith(others) and c not in landing.parts for c in trunk):
            continue
        if picks and (pick := await _checked(repo, project, landing, name, commits, picks)):
            yield pick


def _names(commit: Commit, project: Project) -> set[references.Name]:
    numbers = references.numbers(commit.subject, project.repository)
    return {*references.own_names(commit.message, project.repository), *numbers}


def _whole(picks: Sequence[Change], commits: Sequence[Commit]) -> list[Change]:
    """A pull request's merge has the pick with what resolved it, unless it has other picks too."""
    own = {pick.id for pick in picks}
    shared = {
        each.merge.id
        for each in changes_of(commits)
        if each.merge
        and each.id not in own
        and (references.picked_commits(each.commit.message) or Change(each.commit).number)
    }
    found = (Change(p.merge) if p.merge and p.merge.id not in shared else p for p in picks)
    return list({each.id: each for each in found}.values())


async def _checked(
    repo: Repo,
    project: Project,
    landing: Landing,
    branch: str,
    commits: Sequence[Commit],
    picks: Sequence[Change],
) -> EarlierPick | None:
    timeline = Timeline(repo, commits[commits.index(picks[0].commit) :], project.repository)
    picks = [pick for pick, status in (await timeline.statuses(picks)).items() if status.is_intact]
    spans = tuple(pick.span for pick in picks)
    wanted, *made = await patches(repo, [landing.span, *spans], renames=True)
    lines = text_lines(wanted)
    shared = sum((lines & text_lines(patch)).total() for patch in made)
    if not shared or any(adds_markers(patch, [wanted]) for patch in made):
        return None
    for pick in picks:
        if not await project.was_merged(pick.id, branch):
            return None
    own = tuple(pick.commit for pick in picks)
    return EarlierPick(Reused(branch, own, picks[-1].number, _resolvers(landing, own)), spans)


def _resolvers(landing: Landing, commits: Sequence[Commit]) -> tuple[Person, ...]:
    """A pick keeps its source's author, so whoever made it is often only its committer."""
    people = {
        person.email.lower(): person
        for commit in commits
        for person in (*commit.people, commit.committer)
        if not person.name.endswith("[bot]") and person.email != "noreply@github.com"
    }
    authors = {person.email.lower() for commit in landing.parts for person in commit.people}
    others = [person for email, person in people.items() if email not in authors]
    return tuple(others or list(people.values())[:1])
