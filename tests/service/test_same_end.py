"""A story ends in the same state on GitHub, whatever is lost on the way."""

import os
import re
from dataclasses import dataclass, field
from itertools import count

import pytest

from bot.sandbox.faults import Fault
from bot.sandbox.server import Sandbox
from tests.service.stories import STORIES, reverts
from tests.support import FIDELITY, GATE, Bot, visible, widgets

# Longer than a reminder's grace.
A_WHILE = 600

on_request = pytest.mark.skipif(
    not os.environ.get("PICKWICK_DROP_EACH"), reason="set PICKWICK_DROP_EACH=1"
)


def plain(text):
    """Without what differs between two runs: ports, ids and times."""
    return re.sub(r"127\.0\.0\.1:\d+|\b[0-9a-f]{7,40}\b", "…", visible(text or ""))


def state(repo):
    def of_thread(thread):
        people = [
            c for posts in thread.posts.values() for c in posts if c not in thread.bot_comments
        ]
        return {
            "title": thread.title,
            "state": thread.state,
            "body": plain(thread.body),
            "labels": sorted(thread.labels),
            "assignees": thread.assignees,
            "comments": sorted(plain(comment.body) for comment in thread.bot_comments),
            "reactions": sorted((c.body, c.reactions) for c in people),
        }

    def checks(pull):
        found = (repo.check(pull.head_sha, name) for name in (GATE, FIDELITY))
        return [check and (check.conclusion, check.title) for check in found]

    return {
        **{number: of_thread(thread) for number, thread in repo.threads.items()},
        **{f"checks of {pull.number}": checks(pull) for pull in repo.open_pulls},
        "trees": {name: repo.git("rev-parse", f"{name}^{{tree}}") for name in repo.branches},
    }


async def play(story, folder, after_step):
    """The state after each step. Events wait until `after_step` deals with them."""
    async with Sandbox(folder / "github") as gh:
        bot, repo, states = Bot(gh, folder / "data"), widgets(gh), []
        await bot.start()
        try:
            await bot.sweep()
            gh.webhooks.hold()
            for _ in story(repo):
                await after_step(bot)
                states.append(state(repo))
                # What people do next has a later time.
                bot.clock.skip(2)
            assert await bot.failed_jobs() == []
        finally:
            await bot.stop()
        return states


async def deliver_next(bot):
    """Whether the bot had a use for it."""
    webhooks = bot.github.webhooks
    first, *rest = webhooks.held
    webhooks.release(lambda _: [first])
    webhooks.hold()
    webhooks.held.extend(rest)
    await bot.settle(A_WHILE)
    return first.status_code == 202


@pytest.fixture(scope="module")
def undisturbed():
    """By story: its states, and which of its events started jobs."""
    return {}


async def reference(story, undisturbed, tmp_path):
    used = []

    async def deliver_all(bot):
        while bot.github.webhooks.held:
            used.append(await deliver_next(bot))

    if story not in undisturbed:
        undisturbed[story] = await play(story, tmp_path / "reference", deliver_all), used
    return undisturbed[story]


def assert_same(states, expected):
    for step, (found, wanted) in enumerate(zip(states, expected, strict=True)):
        for name in {*found, *wanted}:
            assert found.get(name) == wanted.get(name), f"{name}, after step {step}"


@pytest.mark.slow
@pytest.mark.parametrize("story", STORIES)
async def test_the_database_is_wiped_after_every_event(story, undisturbed, tmp_path):
    async def deliver_and_wipe(bot):
        while bot.github.webhooks.held:
            if await deliver_next(bot):
                assert await bot.failed_jobs() == []
                await bot.restart(wipe=True)
        # A push names no thread. It relies on the sweep with which a new process starts.
        if story is reverts:
            await bot.sweep()

    expected, _ = await reference(story, undisturbed, tmp_path)
    assert_same(await play(story, tmp_path / "wiped", deliver_and_wipe), expected)


@pytest.mark.slow
@pytest.mark.parametrize("story", STORIES)
async def test_every_event_is_dropped_and_only_the_sweep_runs(story, undisturbed, tmp_path):
    async def sweep(bot):
        await bot.settle()
        # The second finds what the first has written, of which no event tells either.
        for _ in range(2):
            await bot.server.sweep()
            await bot.settle(A_WHILE)

    expected, _ = await reference(story, undisturbed, tmp_path)
    assert_same(await play(story, tmp_path / "dropped", sweep), expected)


@pytest.mark.slow
@on_request
@pytest.mark.parametrize("story", STORIES)
async def test_any_one_event_is_dropped_and_the_sweep_runs(story, undisturbed, tmp_path):
    def dropping(victim):
        events = count()

        async def deliver(bot):
            webhooks, has_dropped = bot.github.webhooks, False
            while webhooks.held:
                if next(events) == victim:
                    webhooks.drop(webhooks.held[0])
                    has_dropped = True
                else:
                    await deliver_next(bot)
                if has_dropped and not webhooks.held:
                    has_dropped = False
                    await bot.settle()
                    await bot.server.sweep()
                    await bot.settle(A_WHILE)

        return deliver

    expected, used = await reference(story, undisturbed, tmp_path)
    for victim in (index for index, is_used in enumerate(used) if is_used):
        assert_same(await play(story, tmp_path / str(victim), dropping(victim)), expected)


@dataclass(kw_only=True)
class StuckWrite(Fault):
    """Fails each try of the write that comes in this `place`, and lets the others overtake it."""

    place: int
    seen: list = field(default_factory=list)

    def matches(self, call, body):
        if not (call.is_write and super().matches(call, body)):
            return False
        write = call.method, call.path, re.findall(rb'subject\\":\\"([^\\]+)', body)
        if write not in self.seen:
            self.seen.append(write)
        return self.seen.index(write) == self.place


def without_words(states):
    """A command that runs again can word its answer in another way."""
    unsure = {"comments": None, "reactions": None}
    return [
        {name: each | unsure if isinstance(name, int) else each for name, each in state.items()}
        for state in states
    ]


@pytest.mark.slow
@on_request
@pytest.mark.parametrize("story", STORIES)
async def test_any_one_write_is_lost_with_the_database(story, undisturbed, tmp_path):
    async def deliver(bot):
        gh = bot.github
        stuck.append(gh.add_fault(StuckWrite(place=place, times=None)))
        while gh.webhooks.held:
            gh.webhooks.release()
            gh.webhooks.hold()
            await bot.settle(12)
        stuck[-1].clear()
        if stuck[-1].hits:
            await bot.restart(wipe=True)
            bot.clock.skip(2)
            await bot.server.sweep()
        await bot.settle(A_WHILE)
        while gh.webhooks.held:
            await deliver_next(bot)

    expected, _ = await reference(story, undisturbed, tmp_path)
    for place in count():
        stuck = []
        states = await play(story, tmp_path / str(place), deliver)
        assert_same(without_words(states), without_words(expected))
        if not any(fault.hits for fault in stuck):
            break
    assert place
