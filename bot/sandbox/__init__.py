"""A stateful stand-in for GitHub on loopback. See docs/developers/sandbox.md."""

from bot.sandbox.errors import ApiError
from bot.sandbox.model.checks import CheckRun
from bot.sandbox.model.comments import Comment
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox
from bot.sandbox.traffic import Call
from bot.sandbox.webhooks import Delivery

__all__ = [
    "ApiError",
    "Call",
    "CheckRun",
    "Comment",
    "Delivery",
    "Issue",
    "Pull",
    "Repo",
    "Sandbox",
]
