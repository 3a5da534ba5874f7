"""Queries: a thread's comments, reviews and label events."""

from typing import Any

from bot.sandbox.errors import Json
from bot.sandbox.graph.repository import actor, getters
from bot.sandbox.graph.schema import connection, define, resolves
from bot.sandbox.model.comments import REACTIONS, Comment
from bot.sandbox.model.issues import Issue
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes.accounts import node_id
from bot.sandbox.times import iso

PAGING = "first: Int, last: Int, after: String"
TEXT = f"""id: ID!  body: String!  author: Actor  editor: Actor  publishedAt: DateTime
lastEditedAt: DateTime  userContentEdits({PAGING}): UserContentEditConnection"""
SAID = f"{TEXT}  fullDatabaseId: BigInt  url: URI!  reactionGroups: [ReactionGroup!]"
LABELLED = "id: ID!  createdAt: DateTime!  actor: Actor  label: Label!"
PAGE = "totalCount: Int!  pageInfo: PageInfo!"
REACTION_NAMES = {"+1": "THUMBS_UP", "-1": "THUMBS_DOWN"}
EVENT_TYPES = {"LABELED_EVENT": "labeled", "UNLABELED_EVENT": "unlabeled"}

define(f"""
scalar BigInt
enum ReactionContent {{ THUMBS_UP THUMBS_DOWN LAUGH CONFUSED HEART HOORAY ROCKET EYES }}
type ReactionGroup {{ content: ReactionContent!  viewerHasReacted: Boolean! }}
interface Comment {{ {TEXT} }}
type UserContentEdit {{ editedAt: DateTime!  diff: String }}
type UserContentEditConnection {{ nodes: [UserContentEdit]  {PAGE} }}
type IssueComment implements Comment & Node {{ {SAID} }}
type PullRequestReviewComment implements Comment & Node {{ {SAID} }}
type PullRequestReview implements Comment & Node {{
  {SAID}  comments({PAGING}): PullRequestReviewCommentConnection!
}}
type LabeledEvent {{ {LABELLED} }}
type UnlabeledEvent {{ {LABELLED} }}
union PullRequestTimelineItems = LabeledEvent | UnlabeledEvent
enum PullRequestTimelineItemsItemType {{ {" ".join(EVENT_TYPES)} }}
type IssueCommentConnection {{ nodes: [IssueComment]  {PAGE} }}
type PullRequestReviewConnection {{ nodes: [PullRequestReview]  {PAGE} }}
type PullRequestReviewCommentConnection {{ nodes: [PullRequestReviewComment]  {PAGE} }}
type PullRequestTimelineItemsConnection {{ nodes: [PullRequestTimelineItems]  {PAGE} }}
extend type Issue {{ comments({PAGING}): IssueCommentConnection! }}
extend type PullRequest {{
  comments({PAGING}): IssueCommentConnection!
  reviews({PAGING}): PullRequestReviewConnection
  timelineItems(
    {PAGING}, itemTypes: [PullRequestTimelineItemsItemType!]
  ): PullRequestTimelineItemsConnection!
}}
""")

COMMENTS = "IssueComment PullRequestReview PullRequestReviewComment"


def comment_id(comment: Comment) -> str:
    return node_id("".join(filter(str.isupper, comment.resource)), comment.id)


getters(
    COMMENTS,
    id=comment_id,
    fullDatabaseId=lambda comment: str(comment.id),
    url=lambda comment: comment.html_url,
    author=lambda comment: actor(comment.issue.gh, comment.author),
    editor=lambda comment: comment.editor and actor(comment.issue.gh, comment.editor),
    publishedAt=lambda comment: iso(comment.created_at),
    lastEditedAt=lambda comment: comment.editor and iso(comment.updated_at),
)


@resolves(*(f"{name}.reactionGroups" for name in COMMENTS.split()))
def reaction_groups(comment: Comment, request: Request) -> list[Json]:
    own = {each.content for each in comment.reaction_records if each.author == request.login}
    return [
        {"content": REACTION_NAMES.get(name, name.upper()), "viewerHasReacted": name in own}
        for name in REACTIONS
    ]


@resolves(*(f"{name}.userContentEdits" for name in COMMENTS.split()))
def content_edits(comment: Comment, _: Request, **paging: Any) -> Json:
    """Newest first, down to the original. Whatever its name says, `diff` is the whole text."""
    texts = zip(comment.written_at, [*comment.edits, comment.body], strict=True)
    edits = [{"editedAt": iso(at), "diff": text} for at, text in texts if comment.edits]
    return connection(edits[::-1], **paging)


@resolves("Issue.comments", "PullRequest.comments")
def comments(thread: Issue, _: Request, **paging: Any) -> Json:
    return connection(thread.comments, **paging)


@resolves("PullRequest.reviews")
def reviews(pull: Issue, _: Request, **paging: Any) -> Json:
    return connection(pull.posts["pull_request_review"], **paging)


@resolves("PullRequestReview.comments")
def review_comments(review: Comment, _: Request, **paging: Any) -> Json:
    inline = review.issue.posts["pull_request_review_comment"]
    return connection([each for each in inline if each.detail["review"] == review.id], **paging)


@resolves("PullRequest.timelineItems")
def timeline_items(pull: Issue, _: Request, **arguments: Any) -> Json:
    wanted = {EVENT_TYPES[name] for name in arguments.pop("itemTypes", EVENT_TYPES)}
    items = [
        {
            "__typename": f"{event.event.capitalize()}Event",
            "id": node_id("LE", event.id),
            "createdAt": iso(event.created_at),
            "actor": actor(pull.gh, event.actor),
            "label": event.detail["label"],
        }
        for event in pull.events
        if event.event in wanted
    ]
    return connection(items, **arguments)
