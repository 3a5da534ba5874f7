"""Many pull requests in few calls, and auto-merge. Only GraphQL can do these."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Struct

from bot.github.batches import in_batches
from bot.github.client import GitHub
from bot.github.conversations import Actor, Nodes, user_of
from bot.github.models import Label, Pull

K = TypeVar("K", int, str)
T = TypeVar("T")

# GitHub ends a query after 10 s, so a batch stays far below its limit of 500,000 nodes.
BATCH = 100
_QUERY = """query($owner: String!, $name: String!) {{
  repository(owner: $owner, name: $name) {{ {fields} }}
}}
fragment facts on PullRequest {{
  number title url state baseRefName headRefName {more}
  author {{ login __typename }} mergeCommit {{ oid }} labels(first: 100) {{ nodes {{ name }} }}
}}"""

_REVIEWS = """
reviews(last: 30) { totalCount nodes { body comments(last: 30) { totalCount nodes { body } } } }"""

_CLOSING = """
query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      pulls: closedByPullRequestsReferences(first: 50, includeClosedPrs: true) {
        nodes { number merged repository { nameWithOwner } }
      }
    }
  }
}"""

_ENABLE = """
mutation($pull: ID!, $method: PullRequestMergeMethod!, $head: GitObjectID!) {
  enablePullRequestAutoMerge(
    input: {pullRequestId: $pull, mergeMethod: $method, expectedHeadOid: $head}
  ) { clientMutationId }
}"""
_DISABLE = """
mutation($pull: ID!) {
  disablePullRequestAutoMerge(input: {pullRequestId: $pull}) { clientMutationId }
}"""


class _Text(Struct, frozen=True):
    body: str


class _Review(_Text, frozen=True):
    comments: Nodes[_Text]


class _Oid(Struct, frozen=True):
    oid: str


class PullFacts(Struct, frozen=True, rename="camel"):
    number: int
    title: str
    url: str
    state: str
    base_ref_name: str
    head_ref_name: str
    author: Actor | None = None
    merge_commit: _Oid | None = None
    labels: Nodes[Label] | None = None
    body: str = ""
    reviews: Nodes[_Review] | None = None

    @property
    def login(self) -> str:
        return user_of(self.author).login

    @property
    def label_names(self) -> list[str]:
        return [label.name for label in self.labels or ()]

    @property
    def review_texts(self) -> list[str] | None:
        """Inline comments too. None if there are more than were asked for."""
        reviews = self.reviews or Nodes()
        if reviews.is_partial or any(review.comments.is_partial for review in reviews):
            return None
        return [text.body for review in reviews for text in (review, *review.comments)]


class _Commit(Struct):
    pulls: Nodes[PullFacts] | None = None


class _Reply(Struct, Generic[T]):
    repository: dict[str, T | None]


@dataclass(frozen=True)
class PullLookup:
    github: GitHub
    repository: str
    # Told how many of how many lookups are done.
    progress: Callable[[int, int], None] = lambda _done, _total: None

    async def by_number(
        self, numbers: Iterable[int], *, body: bool = False, reviews: bool = False
    ) -> dict[int, PullFacts]:
        """Numbers that name an issue, or nothing, are left out."""
        fields = {n: f"pullRequest(number: {n:d}) {{ ...facts }}" for n in numbers}
        more = ("body " if body else "") + (_REVIEWS if reviews else "")
        return await self._ask(fields, _Reply[PullFacts], more)

    async def merge_commits(self, numbers: Iterable[int]) -> dict[str, int]:
        """The numbers by the commits that they were merged as."""
        pulls = await self.by_number(numbers)
        return {pull.merge_commit.oid: n for n, pull in pulls.items() if pull.merge_commit}

    async def by_commit(
        self, ids: Iterable[str], *, base: str = "", body: bool = False
    ) -> dict[str, PullFacts]:
        """The merged pull request that each commit landed through, where there is one."""
        pulls = "pulls: associatedPullRequests(first: 5) { nodes { ...facts } }"
        fields = {sha: f'object(oid: "{sha}") {{ ... on Commit {{ {pulls} }} }}' for sha in ids}
        found = {}
        for sha, commit in (
            await self._ask(fields, _Reply[_Commit], "body" if body else "")
        ).items():
            nodes = commit.pulls.nodes if commit.pulls else ()
            merged = [pull for pull in nodes if pull and pull.state == "MERGED"]
            if merged := [pull for pull in merged if base in ("", pull.base_ref_name)]:
                found[sha] = min(merged, key=lambda p: (p.merge_commit != _Oid(sha), p.number))
        return found

    async def of_landings(
        self, claimed: Mapping[str, Sequence[int]], *, body: bool = False
    ) -> dict[str, list[PullFacts]]:
        """By commit, the pull requests that it landed through, given those that it claims."""
        facts = await self.by_number((n for each in claimed.values() for n in each), body=body)
        # One that was landed by a push is closed, not merged.
        ended = {number: pull for number, pull in facts.items() if pull.state != "OPEN"}
        landed = {sha: [ended[n] for n in each if n in ended] for sha, each in claimed.items()}
        # A rebase merge leaves no number, and `(#12)` is sometimes an issue.
        rest = await self.by_commit((sha for sha, pulls in landed.items() if not pulls), body=body)
        return landed | {sha: [pull] for sha, pull in rest.items()}

    async def _ask(self, fields: Mapping[K, str], shape: type[_Reply[T]], more: str) -> dict[K, T]:
        owner, _, name = self.repository.partition("/")
        found: dict[K, T] = {}
        done = 0

        async def ask(batch: Sequence[K], once: bool) -> _Reply[T]:
            self.progress(done, len(fields))
            asked = " ".join(f"n{index}: {fields[key]}" for index, key in enumerate(batch))
            query = _QUERY.format(fields=asked, more=more)
            return await self.github.graphql(query, shape, once=once, owner=owner, name=name)

        async for batch, reply in in_batches(list(fields), BATCH, ask):
            items = (reply.repository.get(f"n{index}") for index in range(len(batch)))
            found |= {key: item for key, item in zip(batch, items, strict=True) if item}
            done += len(batch)
        return found


class _Closing(Struct):
    number: int
    merged: bool
    repository: dict[str, str]


class _Closed(Struct):
    pulls: Nodes[_Closing] | None = None


async def pulls_closing(github: GitHub, repository: str, issue: int) -> dict[int, bool]:
    """The repository's own PRs that say they close an issue, and whether each has merged."""
    owner, _, name = repository.partition("/")
    reply = await github.graphql(
        _CLOSING, _Reply[_Closed], once=False, owner=owner, name=name, number=issue
    )
    found = reply.repository.get("issue") or _Closed()
    own = (each for each in found.pulls or () if each.repository["nameWithOwner"] == repository)
    return {each.number: each.merged for each in own}


async def enable_auto_merge(github: GitHub, pull: Pull, method: str) -> None:
    await github.graphql(
        _ENABLE, object, pull=pull.node_id, method=method.upper(), head=pull.head.sha
    )


async def disable_auto_merge(github: GitHub, pull: Pull) -> None:
    await github.graphql(_DISABLE, object, pull=pull.node_id)
