"""A pick's transitions, with commands that arrive between any two steps of its job."""

import random

import msgspec
import pytest

from bot.domain.pick_notes import from_board
from bot.domain.picks import Contents, Pick, Source
from bot.domain.requests import PendingRequest, Request
from bot.store.refs import ReplyTarget

NO_PULL = ["waiting", "conflict", "failed", "refused", "closed", "present", "reverted", None]


class World:
    """One pick, with an account of every reply that is kept apart from its record."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = None
        self.comments = 0
        self.unanswered, self.withdrawn = set(), set()
        self.pulls = {}

    def apply(self, transition, *args):
        before = self.pick
        self.pick = after = transition(before, *args)
        if after is None:
            assert not self.unanswered
            assert before.pull is None
            return
        waiting = {each.reply_to for each in after.pending}
        assert self.unanswered <= waiting | set(after.cancels), "a request is lost"
        assert not waiting & self.withdrawn, "a cancelled request is pending"
        assert after.state not in ("open", "merged") or after.pull
        if before.state == "merged" and transition not in (Pick.pushing, Pick.answered):
            assert after.state == "merged"
        if before.pull and after.pull != before.pull:
            assert after.earlier_pull == before.pull
        assert transition(after, *args) == after, "a repeated job changes the record"
        assert msgspec.json.decode(msgspec.json.encode(after), type=Pick) == after

    def command(self):
        self.comments += 1
        user = self.random.choice(["author", "maintainer"])
        reply_to = ReplyTarget(1, user, f"comment:{self.comments}", "pick")
        if self.pick and self.random.random() < 0.3:
            self.withdrawn |= {each.reply_to for each in self.pick.pending}
            self.unanswered.add(reply_to)
            return self.apply(Pick.cancel_requested, reply_to)
        request = Request(user, trusted=user == "maintainer")
        self.pick = self.pick or Pick(1, "release/1.0", request)
        self.unanswered.add(reply_to)
        self.apply(Pick.requested, PendingRequest(request, reply_to, self.comments))
        assert user in self.pick.requesters

    def job(self):
        """The steps of the pick's job. At each `yield`, commands may come or the job may die."""
        if self.pick.pull and not self.pick.opening:
            self.apply(Pick.pull_became, self.pulls[self.pick.pull])
        if cancels := self.pick.cancels:
            yield
            self.unanswered -= set(cancels)
            self.apply(Pick.cancelled, cancels)
            assert self.pick.state in ("cancelled", "merged")
        if not (requests := self.pick.pending):
            return
        yield
        if self.random.random() < 0.15:
            self.unanswered -= {each.reply_to for each in requests}
            return self.apply(Pick.failed, requests)
        state = self.random.choice(NO_PULL + ["open"] * 4)
        if state == "open" and self.pulls.get(self.pick.pull) != "open":
            head, contents = (
                f"head-{self.comments}",
                Contents([Source("a", 1)], "", False, {}, [], None),
            )
            self.apply(Pick.pushing, requests[-1], "Fix", "branch", head, contents)
            yield
            self.pulls[len(self.pulls) + 2] = "open"
            self.apply(Pick.opened, len(self.pulls) + 1)
            assert head in self.pick.pushed
            yield
        if state != "waiting":
            self.unanswered -= {each.reply_to for each in requests}
        if state is None:
            return self.apply(Pick.dropped, requests)
        before = self.pick
        self.apply(Pick.answered, requests, state, "Fix")
        assert not self.pick.opening
        assert any(each in self.pick.pending for each in requests) <= (state == "waiting")
        if before.state == "open" and before.pull:
            assert (self.pick.state, self.pick.pull) == ("open", before.pull)

    def step(self):
        if self.pick is None or self.random.random() < 0.4:
            self.command()
        if self.pulls.get(self.pick.pull, "merged") != "merged":
            self.pulls[self.pick.pull] = self.random.choice(["open", "open", "closed", "merged"])
        for _ in self.job():
            if self.random.random() < 0.3:
                self.command()
            if self.random.random() < 0.1:
                break


@pytest.mark.parametrize("seed", range(20))
def test_no_request_is_lost_and_no_cancelled_one_comes_back(seed):
    for run in range(20):
        world = World(f"{seed}:{run}")
        for _ in range(30):
            world.step()


@pytest.mark.parametrize(
    ("state", "pull", "becomes"),
    [
        ("open", "closed", "closed"),
        ("closed", "open", "open"),
        ("cancelled", "open", "cancelled"),
        ("cancelled", "closed", "cancelled"),
        ("cancelled", "merged", "merged"),
    ],
)
def test_a_pick_follows_its_pull(state, pull, becomes):
    pick = Pick(1, "release/1.0", Request("author"), state=state, pull=2)
    assert pick.pull_became(pull).state == becomes


@pytest.mark.parametrize(("saved", "becomes"), [("open", "closed"), ("cancelled", "cancelled")])
def test_a_restored_pick_follows_its_pull_unless_it_was_cancelled(saved, becomes):
    on_board, of_pull = (
        Pick(1, "release/1.0", Request("author"), state=state, pull=2)
        for state in (saved, "closed")
    )
    assert [pick.state for pick in from_board([on_board], [of_pull])] == [becomes]
