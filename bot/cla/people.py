"""Who is behind a PR: its opener, and the authors and co-authors of its commits."""

import re
from collections.abc import Sequence

from msgspec import Struct

from bot.domain.checks import CLA_CHECK, is_own_check
from bot.domain.pick_pulls import recover
from bot.github.batches import in_batches
from bot.github.events import AppId, CheckRef
from bot.github.models import GitObject, Pull
from bot.runtime.context import Context

_CO_AUTHOR = re.compile(r"(?im)^co-authored-by:")
_AUTHORS = """... on Commit {
  authors(first: 100) { totalCount nodes { email user { login databaseId } } }
}"""
_BATCH = 50


class Person(Struct, frozen=True, order=True):
    # A login, or the address of someone who has no account.
    name: str
    id: int = 0
    is_bot: bool = False


def _account(login: str, id: int, type: str = "") -> Person:
    """GraphQL calls every author a user."""
    return Person(login, id, type == "Bot" or login.endswith("[bot]"))


class _Identity(Struct):
    email: str | None = None


class _Details(Struct):
    message: str
    author: _Identity | None = None


class _Account(Struct):
    login: str = ""
    id: int = 0
    type: str = ""


class _Commit(Struct):
    sha: str
    commit: _Details
    parents: list[GitObject]
    author: _Account | None = None


class _User(Struct, rename="camel"):
    login: str
    database_id: int | None = None


class _Author(Struct):
    email: str | None = None
    user: _User | None = None


class _Authors(Struct, rename="camel"):
    total_count: int
    nodes: list[_Author]


class _Authored(Struct):
    authors: _Authors


class _Reply(Struct):
    repository: dict[str, _Authored]


async def people_behind(ctx: Context, pull: Pull) -> set[Person]:
    """For one of our picks: those of its sources that did not pass, and those who added to it."""
    pick = recover(pull, ctx.me)
    # A PR's own list of commits ends at 250, and a comparison's does not.
    ends = f"{pull.base.ref if pull.is_open else pull.base.sha}...{pull.head.sha}"
    commits = await ctx.github.all("compare/{ends}", _Commit, within="commits", ends=ends)
    if pick is None:
        opener = _account(pull.author.login, pull.author.id, pull.author.type)
        return {opener, *await _authors(ctx, commits)}
    others, ours = {commit.sha: commit for commit in commits}, list(pick.pushed)
    while ours:
        if commit := others.pop(ours.pop(), None):
            ours += [parent.sha for parent in commit.parents]
    people = await _authors(ctx, list(others.values()))
    for number in {pick.source, *pick.numbers}:
        if not await _has_passed(ctx, source := await ctx.pull(number)):
            people |= await people_behind(ctx, source)
    return people


async def _has_passed(ctx: Context, pull: Pull) -> bool:
    path = f"commits/{pull.head.sha}/check-runs?check_name={CLA_CHECK}"
    return any(
        # In Actions, any job of that name counts as our own. Only ours name their PR.
        run.conclusion == "success"
        and pull.number in run.numbers
        and is_own_check(ctx.me, run.name, (run.app or AppId()).id)
        for run in await ctx.github.all(path, CheckRef, within="check_runs")
    )


async def _authors(ctx: Context, commits: Sequence[_Commit]) -> set[Person]:
    people = {
        _account(c.author.login, c.author.id, c.author.type)
        if c.author and c.author.id
        else Person((c.commit.author and c.commit.author.email) or "no address")
        for c in commits
    }
    # Only GraphQL knows a co-author's account.
    shared = [c.sha for c in commits if _CO_AUTHOR.search(c.commit.message)]
    owner, name = ctx.repo.full_name.split("/")

    async def ask(batch: Sequence[str], once: bool) -> _Reply:
        fields = " ".join(f'c{sha}: object(oid: "{sha}") {{ {_AUTHORS} }}' for sha in batch)
        query = "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) {"
        query += fields + "} }"
        return await ctx.github.graphql(query, _Reply, once=once, owner=owner, name=name)

    async for _, reply in in_batches(shared, _BATCH, ask):
        for authors in (commit.authors for commit in reply.repository.values()):
            if authors.total_count > len(authors.nodes):
                people.add(Person("co-authors past a commit's first 100"))
            people |= {
                _account(one.user.login, one.user.database_id or 0)
                if one.user
                else Person(one.email or "no address")
                for one in authors.nodes[1:]
            }
    return people
