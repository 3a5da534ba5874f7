"""What people do to a generated history.

A move that finds nothing to act on returns nothing, and may prepare its next try.
"""

from contextlib import nullcontext
from itertools import cycle, product

from tests.history.model import RELEASES, REWORKS, SHAPES, TRUNK, is_whole
from tests.history.world import MERGES, METHODS

WORDINGS = ("git's words", "the button's words", "other words", "no words")
HAND_PICKS = ("origin line", "number", "same title", "retitled", "two squashed")


class People:
    def __init__(self, world, referee):
        self.world, self.referee, self.random = world, referee, world.random

    def choose(self, options):
        options = list(options)
        return self.random.choice(options) if options else None

    def release(self):
        """Most of the work goes to one branch, so that its history is deep."""
        return self.choose([*RELEASES, *[self.world.tracked] * 3])

    def changes(self, test):
        """Those that can be acted on alone, in the order that they were made."""
        world = self.world
        kept = {change for change, _ in world.kept}
        usable = [each for each in world.changes if not each.is_bundled and each not in kept]
        return [each for each in usable if not world.is_gone(each) and test(each)]

    def pickable(self, branch):
        world, has = self.world, self.world.state(branch).has
        taken = {each for changes in world.open_picks(branch).values() for each in changes}
        return self.changes(
            lambda each: (
                each.home == TRUNK
                and each in world.state(TRUNK).has - has - taken
                and is_whole(has | {each})
            )
        )

    async def change(self, shape=None, method=None, branch=TRUNK, other=None):
        world, shape = self.world, shape or self.choose(SHAPES)
        if shape in ("neighbour", "rewrite", "move"):
            other = other or self.choose(self.changes(lambda each: each in world.state(branch).has))
            if not other:
                return None
        if change := world.invent(shape, branch, other):
            method = method or self.choose(METHODS)
            commits = world.commits(branch, change.title, [change], split=method != "no pull")
            # Webhooks are most of a seed's cost, and new work on the trunk changes no answer.
            with world.gh.silent() if branch == TRUNK else nullcontext():
                world.land("original", branch, method, commits, [change])
        return change

    async def release_only(self):
        return await self.change(method=self.choose(MERGES), branch=self.release())

    async def forward_port(self):
        world, has = self.world, self.world.state(TRUNK).has
        found = self.changes(lambda each: each.home != TRUNK and is_whole(has | {each}))
        change = self.choose(each for each in found if each in world.state(each.home).has - has)
        if change and not world.is_undone(change):
            message = f"{change.title}\n\n{origin_lines(world.original(change))}"
            world.land("pick", TRUNK, "squash", world.commits(TRUNK, message, [change]), [change])
            return change
        await self.release_only()

    async def bot_pick(self, method=None, *, of_pick=False):
        world, branch = self.world, self.choose(RELEASES) if of_pick else self.release()
        asked = [
            (change, landing.pull)
            for change in self.pickable(branch)
            for landing in world.landings
            if landing.adds == (change,)
            and landing.pull
            and landing in world.state(landing.branch).landings
            and landing.branch != branch
            and (landing.role == "pick") == of_pick
        ]
        if not asked:
            await (self.hand_pick() if of_pick else self.change())
            return None
        change, number = self.choose(asked)
        pull = await self.referee.pick(change, branch, number)
        if pull and (not method or self.merge_pick(pull, method)):
            return change

    def merge_pick(self, pull, method):
        world = self.world
        changes, has = world.open_picks(pull.base)[pull], world.state(pull.base).has
        wanted = has | set(changes)
        is_fit = not has & set(changes) and is_whole(wanted) and self.referee.is_exact(pull)
        if is_fit and pull.comparison.merged_tree == world.tree_with(wanted):
            return world.land_pull("pick", pull, method, changes)
        world.story.append(f"#{pull.number} is closed")
        pull.close()

    async def merge_open_pick(self):
        """Even one whose check fails."""
        picks = self.world.open_picks(self.release())
        if pull := self.choose(picks):
            return self.merge_pick(pull, self.choose(MERGES)) and picks[pull][0]
        await self.hand_pick(stays_open=True)

    async def hand_pick(self, style=None, *, stays_open=False, adds_more=False):
        world, branch = self.world, self.release()
        style = style or self.choose(HAND_PICKS[:2])
        found = [each for each in self.pickable(branch) if world.original(each).pull]
        count = 2 if style == "two squashed" else 1
        if len(found) < count:
            await self.change()
            return None
        changes = sorted(self.random.sample(found, count), key=found.index)
        sources = [world.state(TRUNK).adding(change)[-1] for change in changes]
        title, number = changes[0].title, world.original(changes[0]).pull
        message = {
            "origin line": f"{title}\n\n{origin_lines(*sources)}",
            "number": f"[{branch.removeprefix('release/')}] {title} (GH-{number})",
            "same title": title,
            "retitled": "Take a fix for the release",
            "two squashed": f"Take two fixes\n\n{origin_lines(*sources)}",
        }[style]
        commits = world.commits(branch, message, changes)
        if adds_more:
            commits[0][1]["extra.txt"] = "Not in the source\n"
        if stays_open:
            pull = world.open_pull(branch, commits)
            world.hand_picks[pull] = tuple(changes)
            world.story.append(f"#{pull.number} picks {changes} onto {branch}: {message!r}")
        else:
            world.land("pick", branch, self.choose((*MERGES, "no pull")), commits, changes)
        return changes[0]

    async def revert(self, where, wording=None, *, bundled=False, change=None):
        world = self.world
        branch = TRUNK if where == "trunk" else self.release()
        state = world.state(branch)
        found = self.changes(
            lambda each: (
                each in state.has
                and is_whole(state.has - {each})
                and (each.home == TRUNK or each.home == branch)
            )
        )
        picked = [each for each in found if self.is_picked(each)]
        change = change or self.choose(found + picked * 4)
        if change not in found:
            return None
        landing, adds = state.adding(change)[-1], []
        wording = wording or self.choose(WORDINGS)
        if len(landing.adds) > 1 or (not landing.pull and wording == "the button's words"):
            return None
        message, body = self.revert_message(change, landing, wording)
        if bundled:
            adds = [world.invent("insert", branch, without=[change])]
            adds[0].is_bundled = True
            message = adds[0].title + ("" if wording == "no words" else f"\n\n{message}")
        method = self.choose(METHODS if branch == TRUNK else MERGES)
        commits = world.commits(branch, message, adds, [change])
        world.land("revert", branch, method, commits, adds, [change], body=body)
        return change

    def revert_message(self, change, landing, wording):
        if wording == "git's words":
            said = "\n".join(f"This reverts commit {sha}." for sha in own_commits(landing))
            return f'Revert "{change.title}"\n\n{said}', None
        if wording == "the button's words":
            return f'Revert "{change.title}"', f"Reverts acme/widgets#{landing.pull}"
        if wording == "other words":
            name = f"#{landing.pull}" if landing.pull else landing.after[:8]
            return self.choose([f"Roll back {name}", "Undo the speed-up", f"Drop {name}"]), None
        return self.choose(["Fix the nightly build", "Tidy up"]), None

    def is_picked(self, change):
        world = self.world
        return any(
            change in world.state(branch).has or (change,) in world.open_picks(branch).values()
            for branch in RELEASES
        )

    async def reland(self):
        world, has = self.world, self.world.state(TRUNK).has
        found = self.changes(lambda each: world.is_undone(each) and is_whole(has | {each}))
        if change := self.choose(each for each in found if each.home == TRUNK):
            titles = [change.title, f'Reapply "{change.title}"', "Try the speed-up again"]
            commits = world.commits(TRUNK, self.choose(titles), [change])
            world.land("reland", TRUNK, self.choose(MERGES), commits, [change])
            return change
        await self.revert("trunk")

    async def revert_under_open_pick(self):
        world, has = self.world, self.world.state(TRUNK).has
        picks = world.open_picks(self.release())
        exact = {picks[pull][0] for pull in picks if self.referee.is_exact(pull)}
        found = self.changes(lambda each: each in exact & has and is_whole(has - {each}))
        change = self.choose(found) or await self.bot_pick()
        return change and await self.revert("trunk", change=change)

    async def keep(self):
        world, branch = self.world, self.release()
        for pull, (change, *_) in world.open_picks(branch).items():
            if world.is_undone(change) and self.referee.is_exact(pull):
                await self.referee.keep(pull, change)
                return self.merge_pick(pull, "squash") and change
        await self.revert_under_open_pick()

    async def allow_reverted(self):
        world, branch = self.world, self.release()
        has, taken = world.state(branch).has, world.open_picks(branch).values()
        found = self.changes(lambda each: world.is_undone(each) and each not in has)
        found = [each for each in found if world.original(each).pull and (each,) not in taken]
        if change := self.choose(each for each in found if is_whole(has | {each})):
            pull = await self.referee.pick(change, branch, allow_reverted=True)
            return pull and self.merge_pick(pull, "squash") and change
        await self.revert("trunk")

    async def build_on_open_pick(self):
        branch = self.release()
        first = await self.change("insert", self.choose(MERGES))
        pull = await self.referee.pick(first, branch)
        shape = self.choose(["rewrite", "move"])
        if pull and (second := await self.change(shape, self.choose(MERGES), other=first)):
            await self.referee.pick(second, branch, keeps_waiting=True)
            self.merge_pick(pull, self.choose(MERGES))
            await self.referee.went_on(second, branch)
            return second

    async def merge(self, into):
        release = self.release()
        source, target = (release, TRUNK) if into == "trunk" else (TRUNK, release)
        has = self.world.merged(source, target)
        if has is not None and is_whole(has):
            differ = self.changes(lambda each: each in has ^ self.world.state(target).has)
            self.world.merge(source, target)
            return self.choose(differ) or True
        await self.hand_pick()
        await self.change()

    async def force_push(self, where):
        world = self.world
        branch = TRUNK if where == "trunk" else self.release()
        dropped = world.unshared(branch)[: self.random.randint(1, 2)]
        touched = [change for each in dropped for change in each.adds + each.removes]
        if dropped and not {change for change, _ in world.kept} & set(touched):
            world.repo.branch(branch, dropped[-1].before)
            world.story.append(f"{branch} is forced back to {dropped[-1].before[:7]}")
            return self.choose(touched) or True
        await (self.change() if branch == TRUNK else self.hand_pick())


def own_commits(landing):
    """The ids by which a person names a landing: a merge commit stands for all that it brings."""
    return [landing.after] if landing.how == "merge" else landing.commits


def origin_lines(*landings):
    ids = [sha for landing in landings for sha in own_commits(landing)]
    return "\n".join(f"(cherry picked from commit {sha})" for sha in ids)


def move(act, *args, **options):
    return lambda people: act(people, *args, **options)


MOVES = {
    **{
        f"change: {shape}, by {method}": move(People.change, shape, method)
        for shape, method in zip(SHAPES + REWORKS, cycle(METHODS))
    },
    **{f"bot's pick: {each}": move(People.bot_pick, each) for each in MERGES},
    **{f"hand pick: {each}": move(People.hand_pick, each) for each in HAND_PICKS},
    **{
        f"revert on the {where}: {wording}{', bundled' * bundled}": move(
            People.revert, where, wording, bundled=bundled
        )
        for where, wording, bundled in product(("trunk", "branch"), WORDINGS, (False, True))
        if not (bundled and wording == "the button's words")
    },
    **{f"merge into the {each}": move(People.merge, each) for each in ("trunk", "branch")},
    **{f"forced push: {each}": move(People.force_push, each) for each in ("trunk", "branch")},
    "bot's pick, left open": People.bot_pick,
    "hand pick, left open": move(People.hand_pick, stays_open=True),
    "hand pick that adds more": move(People.hand_pick, stays_open=True, adds_more=True),
    "pick of a pick": move(People.bot_pick, "squash", of_pick=True),
    "pick that builds on an open one": People.build_on_open_pick,
    "open pick merged": People.merge_open_pick,
    "revert under an open pick": People.revert_under_open_pick,
    "reland": People.reland,
    "release-only change": People.release_only,
    "pick to the trunk": People.forward_port,
    "keep": People.keep,
    "--allow-reverted": People.allow_reverted,
}
