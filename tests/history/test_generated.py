"""Generated histories whose truth is known by construction, against every answer about them.

`PICKWICK_SEEDS=100` runs the first hundred seeds, and `PICKWICK_SEEDS=40-60` those between.
"""

import os
from collections import Counter
from random import Random

import pytest

from tests.history.model import RELEASES, TRUNK, Change
from tests.history.people import MOVES, People
from tests.history.referee import Referee
from tests.history.world import World

DEFAULT_SEEDS = 6
MOST_TRIES = 20
# Later seeds are longer: they make one more of these for every ten.
EXTRAS = [
    name for name in MOVES if name.startswith(("revert", "reland", "merge", "forced", "hand"))
]


def seeds():
    first, _, last = os.environ.get("PICKWICK_SEEDS", str(DEFAULT_SEEDS)).rpartition("-")
    return range(int(first or 0), int(last))


def share(seed):
    """The moves that a seed must make. Each run of `DEFAULT_SEEDS` seeds is dealt them all."""
    deal, hand = divmod(seed, DEFAULT_SEEDS)
    return Random(deal).sample(list(MOVES), len(MOVES))[hand::DEFAULT_SEEDS]


def test_the_default_seeds_are_dealt_every_move():
    assert {name for seed in range(DEFAULT_SEEDS) for name in share(seed)} == set(MOVES)


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds())
async def test_every_answer_agrees_with_the_truth(gh, bot, seed):
    bot.patience = 2 * 3600
    world = World(gh, bot, Random(seed))
    referee = Referee(world)
    try:
        unmade = await play(world, referee, share(seed), extras=seed // 10)
        await review(world, referee)
    finally:
        print("\n".join(world.story))
    assert list(referee.faults.values()) == []
    # The default seeds must make every move. Another may never find the chance for one.
    assert unmade == [] or seed >= DEFAULT_SEEDS


async def play(world, referee, moves, extras):
    """Make the moves in a random order, and give those that never found their chance."""
    people, random = People(world, referee), world.random
    with world.gh.silent():
        for branch in RELEASES:
            for _ in range(2):
                await people.change()
            world.cut(branch)
        for _ in range(4):
            await people.change()
    await people.hand_pick()
    queue = [(name, MOST_TRIES) for name in moves]
    queue += [(name, 3) for name in random.sample(EXTRAS * extras, extras)]
    random.shuffle(queue)
    made = set()
    while queue:
        name, tries = queue.pop(0)
        touched = await MOVES[name](people)
        await world.bot.settle()
        for branch in RELEASES:
            referee.fidelity(branch)
        if world.tracker.bot_comments:
            referee.board(world.tracked)
        if touched:
            made.add(name)
        elif tries:
            queue.append((name, tries - 1))
            await people.change()
        if isinstance(touched, Change) and name.startswith(("revert", "reland", "merge", "forced")):
            await referee.dry_run(touched, people.release())
    return [name for name in moves if name not in made]


async def review(world, referee):
    branch = world.tracked
    for each in RELEASES:
        await referee.audit(each)
    await referee.audit_on_tracker(branch)
    await referee.notes(branch)
    await referee.notes(TRUNK)
    await world.bot.ask(world.tracker, "@bot refresh")
    referee.board(branch)
    referee.inherited_on_board(branch)
    # Those that have been through the most.
    by_landings = Counter(c for each in world.landings for c in each.adds + each.removes)
    for change, _ in by_landings.most_common(3):
        await referee.dry_run(change, branch)

    if referee.to_remove(branch):
        world.repo.tag(world.version, branch)
        world.story.append(f"{world.version} is tagged")
        await referee.audit(branch, shipped=world.state(branch).has)
