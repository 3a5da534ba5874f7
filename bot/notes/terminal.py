"""Notes for someone with a token, and no App or clone."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from bot.commands.words import branch_typed
from bot.config.model import CONFIG_PATH, no_such_trunk
from bot.git.cache import GitCache
from bot.git.errors import AuthFailed
from bot.git.limits import FETCH_BYTES
from bot.git.remote import Remote
from bot.github.client import GitHub
from bot.github.credentials import Account
from bot.github.events import repo_ref
from bot.github.models import Repository
from bot.github.pulls import PullLookup
from bot.jobs.model import Permanent
from bot.notes.changes import range_between
from bot.notes.compile import compile_notes
from bot.notes.draft import Drafted, write_draft
from bot.notes.grouping import load_grouping
from bot.notes.model import Notes
from bot.runtime.configs import fetch_config
from bot.spelling import nearest
from bot.store.refs import RepoRef

_RESOLVE = """query($owner: String!, $name: String!, $text: String!) {
  repository(owner: $owner, name: $name) { object(expression: $text) { ... on Commit { oid } } }
}"""


@dataclass(frozen=True)
class Order:
    repository: str
    since: str
    until: str
    # The tag of the draft release to write to.
    draft: str | None = None


class _Resolved(Struct):
    repository: dict[str, dict[str, str] | None]


async def fetch_notes(
    order: Order, account: Account, progress: Callable[[int, int], None]
) -> tuple[Notes, Drafted | None]:
    found = await account.client(RepoRef(0)).find(f"/repos/{order.repository}", Repository)
    if found is None:
        raise Permanent(f"there is no repository {order.repository} that this token can see")
    name, ref = found.full_name, repo_ref(0, found)
    github = account.client(ref)
    config = (await fetch_config(account, ref, github)).parse(ref)
    grouping = await load_grouping(github, name, config.labels)
    with tempfile.TemporaryDirectory(prefix="pickwick-") as scratch:
        token = await account.credentials(ref).token()
        remote = Remote(found.clone_url, token, "token", found.id)
        async with GitCache(Path(scratch), FETCH_BYTES).open(remote) as repo:
            tips = await account.connection.new_tokens.retrying(token, AuthFailed, repo.branches)
            tags = await repo.tags()
            if config.trunk not in tips:
                raise Permanent(f"{CONFIG_PATH}: {no_such_trunk(config.trunk)}")
            since = await _resolve(github, name, order.since, tips | tags)
            until = await _resolve(github, name, order.until, tips | tags)
            others = [sha for each, sha in tips.items() if config.picks.is_release_branch(each)]
            names, trunk = (order.since, order.until), tips[config.trunk]
            span = await range_between(repo, names, (since, until), trunk, others, tags)
            lookup = PullLookup(github, name, progress)
            notes = await compile_notes(repo, lookup, span, grouping, order.since, order.until)
    if order.draft is None:
        return notes, None
    target = order.until if order.until in tips else until
    return notes, await write_draft(github, notes, order.draft, target)


async def _resolve(github: GitHub, repository: str, text: str, refs: dict[str, str]) -> str:
    for name in (text, branch_typed(text), text.removeprefix("refs/tags/")):
        if name in refs:
            return refs[name]
    owner, _, name = repository.partition("/")
    reply = await github.graphql(_RESOLVE, _Resolved, owner=owner, name=name, text=text)
    if sha := (reply.repository["object"] or {}).get("oid"):
        return sha
    guess = "".join(f" Did you mean {each}?" for each in nearest(text, refs))
    raise Permanent(f"{repository} has no tag, branch or commit {text!r}.{guess}")
