"""Asking people and teams to review a PR."""

from collections.abc import Sequence
from contextlib import suppress

from bot.concurrency import each
from bot.github.client import GitHub
from bot.github.errors import HIDDEN_TEAM, Refused
from bot.github.models import Pull, Review

# An organisation's permission. Without it, GitHub hides the teams from an App.
TEAMS_NEED = {"members": "read"}
MAX_COPIED = 15


def is_team(name: str) -> bool:
    return "/" in name


async def copy_reviewers(github: GitHub, source: Pull, pull: Pull) -> None:
    """Those who gave the source a verdict, or were still asked for one, as far as GitHub allows."""
    reviews = await github.all("pulls/{n}/reviews", Review, n=source.number)
    names = [
        review.user.login
        for review in reviews
        if review.user and not review.user.is_bot
        if review.state in ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
    ]
    asked = filter(None, (*(source.requested_reviewers or ()), *(source.requested_teams or ())))
    names += [each.login or f"/{each.slug}" for each in asked if each.type != "Bot"]
    if names := [name for name in dict.fromkeys(names) if name != pull.author.login]:
        # Anyone can review a public PR, and only collaborators can be asked to.
        with suppress(Refused):
            await request_reviews(github, pull.number, names[:MAX_COPIED])


async def request_reviews(github: GitHub, number: int, names: Sequence[str]) -> None:
    """Names are logins or `org/team`. All who can be are asked, and a refusal names the rest."""

    async def ask(some: Sequence[str]) -> Refused | None:
        wanted = {
            "reviewers": [name for name in some if not is_team(name)],
            "team_reviewers": [name.partition("/")[2] for name in some if is_team(name)],
        }
        try:
            await github.send("POST", "pulls/{n}/requested_reviewers", wanted, n=number)
        except Refused as refusal:
            if refusal.status != 422:
                raise
            return refusal
        return None

    if (refusal := await ask(names)) is None:
        return
    # One name that GitHub refuses spoils the whole request.
    refusals = await each(ask([name]) for name in names) if len(names) > 1 else [refusal]
    refused = {name: error.message for name, error in zip(names, refusals, strict=True) if error}
    reasons = [
        f"{name}: {'The App cannot see this team' if HIDDEN_TEAM.search(message) else message}"
        for name, message in refused.items()
    ]
    if reasons:
        is_hidden = any(map(HIDDEN_TEAM.search, refused.values()))
        raise Refused(422, "; ".join(reasons), "members=read" if is_hidden else "")
