"""Reading a board as a person would."""

import re
from typing import NamedTuple

from bot.github import markers
from tests.support import NONE, PICK, merged, picks_of, visible

BRANCH = "release/1.0"


class Shown(NamedTuple):
    state: str
    source: str
    pick: str
    title: str
    category: str
    requester: str
    ci: str
    first_in: str = ""


def pages(tracker):
    """The comments that the bot keeps current, the board itself first."""
    kept = [c for c in tracker.bot_comments if not markers.was_edited(c.body)]
    found = [c for c in kept if re.match(r"(### |\*\*)Board for", c.body)]
    return sorted(found, key=lambda comment: not comment.body.startswith("###"))


def board(tracker):
    (first,) = [comment for comment in pages(tracker) if comment.body.startswith("###")]
    return first


def rows(tracker):
    lines = [line for page in pages(tracker) for line in visible(page.body).split("\n")]
    return [
        Shown(*(cell.strip().strip("*") for cell in re.split(r"(?<!\\)\|", line)[1:-1]))
        for line in lines
        if line.startswith("| ") and not line.startswith("| State")
    ]


def states(tracker):
    return [(row.state, row.source) for row in rows(tracker)]


def entries(tracker):
    return [c for c in tracker.bot_comments if c.body.startswith("Link to landed")]


def ref(thread):
    return f"#{thread.number}"


async def picked(bot, repo, title="Fix the crash", files=None):
    source = merged(repo, title, files)
    await bot.ask(source, PICK)
    return source, picks_of(repo)[-1]


async def conflicted(bot, repo):
    with repo.gh.silent():
        repo.commit(BRANCH, {"app.py": "x = 'pinned'\n"}, "Pin x")
    source = merged(repo)
    await bot.ask(source, PICK)
    return source


def by_hand(repo, title="Bump the version", **options):
    return repo.open_pull(title, **{"base": BRANCH, "labels": [NONE], **options})
