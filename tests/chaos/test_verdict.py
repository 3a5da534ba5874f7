"""A clean verdict means something only if each kind of fault would have been seen."""

from random import Random

import pytest

from tests.chaos import people, verdict
from tests.support import picks_of


class Hasty(Random):
    """Never pauses, and asks for a plain pick."""

    def choice(self, options):
        return options[0]


@pytest.mark.slow
async def test_it_sees_a_loss_a_duplicate_a_wrong_tree_and_a_leak(gh, bot, tmp_path_factory):
    (story,) = stories = people.plan(gh, 1, Hasty(0))

    def faults():
        trees = verdict.wrong_trees(stories, tmp_path_factory.mktemp("clones"))
        return [*verdict.lost(story), *verdict.duplicates(stories), *trees]

    await people.tell(story, Hasty(0))
    assert "no PR onto release/1.0" in next(verdict.lost(story))
    await bot.settle()
    assert faults() == []

    (pick,), (reply,) = picks_of(story.repo), story.pull.bot_comments
    with gh.silent():
        pick.push({"stowaway.py": "x = 1\n"}, "Add more")
        story.pull.comment(reply.body, by=gh.bot_login)
        story.repo.open_pull(pick.title, head=story.pull.head, base=pick.base).head = "pickwick/2"
    found = "\n".join(faults())
    for fault in ("2 PRs onto", "2 replies to one command", f"#{pick.number} is not what git"):
        assert fault in found

    places = {"clean": b"[redacted]", "a log": next(iter(gh.tokens))[-40:].encode()}
    assert list(verdict.leaks(gh, places)) == ["a secret is in a log"]
