"""All that was said and labelled on an issue or PR, in one call.

REST would take four calls, and does not say who has edited a comment.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from bot.github.client import GitHub
from bot.github.models import GHOST, Comment, Label, User

T = TypeVar("T")

_SAID = "fullDatabaseId url reactionGroups { content viewerHasReacted } ...text"
_PAGE = "pageInfo { hasNextPage endCursor }"
_COMMENTS = f"comments(first: 100, after: $comments) {{ {_PAGE} nodes {{ {_SAID} }} }}"
_LABELLED = "id createdAt actor { ...actor } label { name }"
_QUERY = f"""
query($owner: String!, $name: String!, $number: Int!,
      $comments: String, $reviews: String, $events: String) {{
  repository(owner: $owner, name: $name) {{
    thread: issueOrPullRequest(number: $number) {{
      __typename
      ... on Issue {{ title author {{ ...actor }} {_COMMENTS} }}
      ... on PullRequest {{
        title merged author {{ ...actor }} {_COMMENTS}
        reviews(first: 100, after: $reviews) {{
          {_PAGE} nodes {{ {_SAID} comments(first: 100) {{ nodes {{ {_SAID} }} }} }}
        }}
        events: timelineItems(
          first: 100, after: $events, itemTypes: [LABELED_EVENT, UNLABELED_EVENT]
        ) {{
          {_PAGE}
          nodes {{
            __typename
            ... on LabeledEvent {{ {_LABELLED} }}
            ... on UnlabeledEvent {{ {_LABELLED} }}
          }}
        }}
      }}
    }}
  }}
}}
fragment actor on Actor {{ login __typename }}
fragment text on Comment {{
  id body publishedAt lastEditedAt author {{ ...actor }} editor {{ ...actor }}
}}"""
_EDITS = """
query($id: ID!) {
  nodes(ids: [$id]) { ... on Comment { userContentEdits(first: 100) { nodes { editedAt diff } } } }
}"""


class Remark(Comment, frozen=True, kw_only=True):
    """A comment, a review or an inline review comment, with what only GraphQL says of it."""

    kind: str
    node_id: str
    # Who edited it last.
    editor: User | None = None
    # The bot has reacted with a thumbs-up.
    is_liked: bool = False

    @property
    def edited_by(self) -> str:
        """Its last editor's login, unless that is its author."""
        return self.editor.login if self.editor and self.editor.login != self.author.login else ""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.id}"


class LabelEvent(Struct, frozen=True):
    id: str
    name: str
    is_added: bool
    actor: User
    created_at: str


@dataclass
class Conversation:
    number: int
    title: str = ""
    author: User = GHOST
    is_pull: bool = True
    is_merged: bool = False
    # Both are oldest first.
    remarks: Sequence[Remark] = ()
    label_events: Sequence[LabelEvent] = ()

    def remark(self, key: str) -> Remark | None:
        return next((each for each in self.remarks if each.key == key), None)


class Actor(Struct, frozen=True):
    login: str
    kind: str = msgspec.field(name="__typename")


class _PageInfo(Struct, frozen=True, rename="camel"):
    has_next_page: bool = False
    end_cursor: str | None = None


class Nodes(Struct, Generic[T], frozen=True, rename="camel"):
    nodes: tuple[T | None, ...] = ()
    page_info: _PageInfo = _PageInfo()
    total_count: int = 0

    @property
    def is_partial(self) -> bool:
        return self.total_count > len(self.nodes)

    def __iter__(self) -> Iterator[T]:
        return (node for node in self.nodes if node is not None)


class _Reactions(Struct, rename="camel"):
    content: str
    viewer_has_reacted: bool


class _Said(Struct, rename="camel"):
    id: str
    full_database_id: str
    url: str
    body: str
    published_at: str | None
    last_edited_at: str | None
    author: Actor | None
    editor: Actor | None
    reaction_groups: list[_Reactions] | None


class _Review(_Said):
    comments: Nodes[_Said]


class _Labelled(Struct, rename={"kind": "__typename", "created_at": "createdAt"}):
    kind: str
    id: str
    created_at: str
    actor: Actor | None
    label: Label


class _Thread(Struct, rename={"kind": "__typename"}):
    kind: str
    title: str
    author: Actor | None
    comments: Nodes[_Said]
    merged: bool = False
    reviews: Nodes[_Review] | None = None
    events: Nodes[_Labelled] | None = None


class _Repository(Struct):
    thread: _Thread | None


class _Reply(Struct):
    repository: _Repository | None


class _Edit(Struct, rename="camel"):
    edited_at: str
    # The whole text after the edit, unless someone has deleted it from the history.
    diff: str | None


class _Edited(Struct, rename="camel"):
    user_content_edits: Nodes[_Edit] | None


def user_of(actor: Actor | None) -> User:
    """As REST spells it."""
    if actor is None:
        return GHOST
    return User(actor.login + ("[bot]" if actor.kind == "Bot" else ""), type=actor.kind)


async def read_conversation(github: GitHub, repository: str, number: int) -> Conversation | None:
    """None if there is no such issue or PR."""
    owner, _, name = repository.partition("/")
    cursors: dict[str, str] = {}
    remarks: list[Remark] = []
    events: list[LabelEvent] = []
    while True:
        reply = await github.graphql(
            _QUERY, _Reply, once=False, owner=owner, name=name, number=number, **cursors
        )
        if not (thread := reply.repository and reply.repository.thread):
            return None
        remarks += _remarks(thread)
        events += map(_label_event, thread.events or ())
        lists = {"comments": thread.comments, "reviews": thread.reviews, "events": thread.events}
        pages = {key: each.page_info for key, each in lists.items() if each}
        if not any(page.has_next_page for page in pages.values()):
            break
        cursors |= {key: page.end_cursor for key, page in pages.items() if page.end_cursor}
    return Conversation(
        number=number,
        title=thread.title,
        author=user_of(thread.author),
        is_pull=thread.kind == "PullRequest",
        is_merged=thread.merged,
        remarks=sorted(remarks, key=lambda each: (each.created_at or "", each.id)),
        label_events=events,
    )


async def body_at(github: GitHub, remark: Remark, at: str) -> str | None:
    """What an edited comment said at a time. None if its history does not tell."""
    reply = await github.graphql(_EDITS, Nodes[_Edited], id=remark.node_id)
    edits = [e for each in reply for e in each.user_content_edits or () if e.edited_at <= at]
    return max(edits, key=lambda edit: edit.edited_at).diff if edits else None


def _remarks(thread: _Thread) -> Iterator[Remark]:
    yield from (_remark("comment", said) for said in thread.comments)
    for review in thread.reviews or ():
        yield _remark("review", review)
        yield from (_remark("review-comment", said) for said in review.comments)


def _remark(kind: str, said: _Said) -> Remark:
    ours = [group.content for group in said.reaction_groups or () if group.viewer_has_reacted]
    return Remark(
        kind=kind,
        node_id=said.id,
        id=int(said.full_database_id),
        html_url=said.url,
        user=user_of(said.author),
        body=said.body,
        created_at=said.published_at,
        updated_at=said.last_edited_at or said.published_at,
        editor=user_of(said.editor) if said.last_edited_at else None,
        is_liked="THUMBS_UP" in ours,
    )


def _label_event(event: _Labelled) -> LabelEvent:
    is_added = event.kind == "LabeledEvent"
    return LabelEvent(event.id, event.label.name, is_added, user_of(event.actor), event.created_at)
