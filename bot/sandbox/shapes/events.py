"""A repository's webhooks, from the records that the model names in them."""

from bot.sandbox.errors import Json
from bot.sandbox.model.accounts import User
from bot.sandbox.model.checks import CheckRun, Status, Suite
from bot.sandbox.model.comments import Comment
from bot.sandbox.model.git_repo import Push
from bot.sandbox.model.issues import Issue, Label
from bot.sandbox.model.pulls import Pull, QueueEntry
from bot.sandbox.model.releases import Milestone
from bot.sandbox.model.repo import Repo
from bot.sandbox.shapes import accounts, checks, commits, issues, pulls


def payload(repo: Repo, fields: dict[str, object]) -> Json:
    match fields:
        case {"push": Push() as push}:
            return commits.push(repo, push)
        case {"sha": str(sha), "status": Status() as status}:
            return checks.status_event(repo, sha, status)
        case {"comment": Comment() as comment, **rest}:
            return rest | _comment(repo, comment)
        case {"pull_request": Pull() as pull, **rest}:
            fresh = fields["action"] in ("opened", "synchronize")
            return payload(repo, rest) | {"pull_request": pulls.full(pull, fresh)}
    return {name: _shape(repo, value) for name, value in fields.items()}


def _comment(repo: Repo, comment: Comment) -> Json:
    thread = repo.threads[comment.issue.number]
    if isinstance(thread, Pull) and comment.kind != "issue_comment":
        return pulls.review_payload(thread, comment)
    return {"issue": pulls.as_issue(thread), "comment": issues.comment(comment)}


def _shape(repo: Repo, value: object) -> object:
    match value:
        case User():
            return accounts.user(repo.gh, value.login)
        case Label():
            return issues.label(repo, value)
        case Milestone():
            return issues.milestone(repo, value)
        case Issue():
            return pulls.as_issue(value)
        case Suite():
            return checks.suite(repo, value)
        case CheckRun():
            return checks.run_event(repo, value)
        case QueueEntry():
            return {
                "head_sha": value.head,
                "head_ref": value.ref,
                "base_sha": value.base,
                "base_ref": value.base_ref,
                "head_commit": commits.simple(repo, value.head),
            }
    return value
