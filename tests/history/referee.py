"""Ask Pickwick, and note each answer that is not the model's."""

import asyncio
import json
import re

from typer.testing import CliRunner

from bot.cli.app import app
from tests.history.model import RELEASES, TRUNK, is_whole
from tests.support import FIDELITY
from tests.tracker.boards import rows

OUTCOMES = {
    "clean": r"\*\*Picked onto(?!.*it is not exact)|\*\*It applies cleanly",
    "inexact": r"it is not exact|but not exactly",
    "conflict": r"it conflicts",
    "present": r"\*\*Already there",
    "never had": r"\*\*Nothing to pick",
    "open": r"\*\*Already open|\*\*Already on its way",
    "waits": r"\*\*Waiting to pick",
    "reverted, still there": r"was reverted, but the release still has it",
    "reverted": r"was reverted\.\*\*",
    "not landed": r"this PR is not on the trunk|has not landed|cannot be sure what",
}


def outcome(reply):
    found = (name for name, words in OUTCOMES.items() if re.search(words, reply, re.DOTALL))
    return next(found, "something else")


async def run_json(gh, *words):
    env = {"GH_TOKEN": gh.user_token("maintainer"), "GH_API_URL": gh.api_url}
    result = await asyncio.to_thread(CliRunner().invoke, app, [*words, "--json"], env=env)
    assert result.stdout, (result.stderr, result.exception)
    return json.loads(result.stdout)


class Referee:
    def __init__(self, world):
        self.world, self.bot, self.repo = world, world.bot, world.repo
        self.faults = {}

    def expect(self, what, found, allowed, detail=""):
        if found not in allowed and what not in self.faults:
            self.faults[what] = f"{what}: {found!r}, and the truth is {allowed}"
            self.world.story.append(f"WRONG {self.faults[what]} {detail!r:.600}")

    def by_git(self, change, onto, landings=()):
        """What plain git makes of picking each landing of a change that could be its source."""
        world, has = self.world, self.world.states[onto].has
        wanted = is_whole(has | {change}) and world.tree_with(has | {change})
        found = set()
        for landing in landings or world.state(change.home).adding(change):
            tree = world.git_pick(landing, onto)
            # Beside a repeated line, git may put the same lines in another order than the model.
            if tree is None or (wanted and world.lines(tree) == world.lines(wanted)):
                found.add("clean" if tree else "conflict")
            else:
                found |= {"inexact", "never had"}
        return found

    def outcomes(self, change, branch, allow_reverted=False):
        world, has = self.world, self.world.state(branch).has
        if world.is_gone(change):
            return {"not landed", "present"} if change in has else {"not landed"}
        if world.is_undone(change) and not allow_reverted:
            return {"reverted, still there" if change in has else "reverted"}
        picks = world.open_picks(branch)
        by_bot = {each for pull in picks if pull not in world.hand_picks for each in picks[pull]}
        if change in has:
            return {"present", "open"} if change in by_bot else {"present"}
        if change.needs in by_bot - has and not world.is_undone(change.needs):
            return {"waits"}
        found = self.by_git(change, self.repo.tip(branch))
        if picks and found != {"clean"}:
            # Lines right beside its own may come with an open pick.
            found.add("waits")
        return found | ({"open"} if (change,) in picks.values() else set())

    async def ask(self, change, branch, number, options, allowed):
        number = number or self.world.original(change).pull
        line = f"@bot cherry-pick --onto {branch} -c critical {options}".strip()
        asked = next(each for each in self.world.landings if each.pull == number)
        if asked.role == "pick" and allowed & {"clean", "conflict"}:
            # The pick that is asked on has other lines around it than its original has.
            allowed = allowed | self.by_git(change, self.repo.tip(branch), [asked])
        undone_there = self.world.state(asked.branch).removing(change)
        if asked.role == "pick" and undone_there:
            # A pick that its own branch has undone is no source.
            allowed = allowed | {"reverted", "reverted, still there"}
        reply = await self.bot.ask(self.repo.pull(number), line)
        found, what = outcome(reply), f"{options or 'pick'} of {change} on #{number} onto {branch}"
        self.world.story.append(f"  {what}: {found}")
        self.expect(what, found, allowed, reply)
        if found.startswith("reverted") and found in allowed:
            undoing = [*self.world.state(TRUNK).removing(change), *undone_there]
            undoing += [each for each in self.world.landings if each.role == "merge"]
            named = any(sha[:7] in reply for each in undoing for sha in each.commits)
            self.expect(f"{what} names the revert", named, [True], reply)
        return found

    async def dry_run(self, change, branch):
        world = self.world
        if change.home != TRUNK or change.is_bundled or (change, branch) in world.kept:
            return
        await self.bot.settle()
        alive = [each for name in (TRUNK, *RELEASES) for each in world.state(name).adding(change)]
        picks = [each for each in alive if each.adds == (change,) and each.branch != branch]
        asked = [world.original(change), *([] if world.is_gone(change) else picks)]
        if numbers := [each.pull for each in asked if each.pull]:
            number = world.random.choice(numbers)
            await self.ask(change, branch, number, "--dry-run", self.outcomes(change, branch))

    async def pick(self, change, branch, number=None, *, allow_reverted=False, keeps_waiting=False):
        """The PR, if the bot opened an exact one."""
        world = self.world
        await self.bot.settle()
        allowed, before = self.outcomes(change, branch, allow_reverted), world.open_picks(branch)
        found = await self.ask(change, branch, number, "--allow-reverted" * allow_reverted, allowed)
        opened = [pull for pull in world.open_picks(branch) if pull not in before]
        what = f"PRs opened for {change} onto {branch}"
        self.expect(what, len(opened), [int(found in ("clean", "inexact"))])
        if found == "waits" and not keeps_waiting:
            thread = self.repo.pull(number or world.original(change).pull)
            await self.bot.ask(thread, f"@bot cancel --onto {branch}")
        if allow_reverted:
            # The decision stands even if this try conflicts.
            world.kept.add((change, branch))
        if opened and found == "clean":
            self.expect(f"the files of #{opened[0].number}", self.is_exact(opened[0]), [True])
            self.fidelity(branch)
            return opened[0]

    async def went_on(self, change, branch):
        await self.bot.settle()
        is_open = (change,) in self.world.open_picks(branch).values()
        allowed = {each != "conflict" for each in self.by_git(change, self.repo.tip(branch))}
        self.expect(f"the waiting pick of {change} is open", is_open, allowed)

    async def keep(self, pull, change):
        await self.bot.ask(pull, "@bot keep")
        self.world.kept.add((change, pull.base))
        self.world.story.append(f"#{pull.number} is kept")
        self.fidelity(pull.base)

    def is_exact(self, pull):
        world = self.world
        has, changes = world.states[pull.comparison.merge_base].has, world.open_picks(pull.base)
        wanted, tree = has | set(changes[pull]), world.tree(pull.head_sha)
        if not is_whole(wanted) or world.lines(tree) != world.lines(world.tree_with(wanted)):
            return False
        landings = [each for each in world.landings if each.adds == changes[pull]]
        by_git = (world.git_pick(each, pull.comparison.merge_base) for each in landings)
        return tree == world.tree_with(wanted) or tree in by_git

    def fidelity(self, branch):
        world = self.world
        for pull, changes in world.open_picks(branch).items():
            change, allowed = changes[0], {"success"}
            if world.is_gone(change):
                allowed = {"failure", "neutral"}
            elif world.is_undone(change) and (change, branch) not in world.kept:
                allowed = {"failure"}
            elif not self.is_exact(pull):
                allowed = {"neutral", "failure"} if len(pull.commits) > 1 else {"neutral"}
            run = self.repo.check(pull.head_sha, FIDELITY)
            what = f"the check on #{pull.number}, a pick of {change}"
            self.expect(what, run and run.conclusion, allowed, run and run.summary)

    def board(self, branch):
        world, state = self.world, self.world.state(branch)
        shown = rows(world.tracker)
        for change in world.changes:
            own = [each for each in state.landings if each.branch == branch]
            picks = [each for each in own if each.adds == (change,) and each.role == "pick"]
            lost = [
                each
                for each in world.landings
                if (each.branch, each.role, each.adds) == (branch, "pick", (change,))
            ]
            if not lost or world.is_gone(change):
                continue
            landing = lost[-1]
            name = f"#{landing.pull}" if landing.pull else f"[{landing.after[:7]}]"
            row = next((row for row in shown if row.pick.partition("(")[0] == name), None)
            what = f"the row of {name}, a pick of {change} onto {branch}"
            if change not in state.has:
                # A newer request may have taken its row, and a lost push has none.
                allowed = {"reverted"} if row else {None}
            elif landing not in picks or any(
                change in each.removes for each in own[own.index(landing) :]
            ):
                # It has the change by other means than this pick.
                continue
            elif (change, branch) in world.kept:
                allowed = {"merged"}
            else:
                allowed = {"reverted" if world.is_undone(change) else "merged"}
            self.expect(what, row and row.state, allowed, row)
            if row and landing in picks:
                # Git alone cannot tell the PR of a commit that has no number in its message.
                sources = {f"#{number}" for number in world.numbers(change) if number}
                originals = [e for e in world.landings if change in e.adds and e.role != "pick"]
                sources |= {f"[{sha[:7]}]" for each in originals for sha in each.commits}
                self.expect(f"the source in {what}", row.source.partition("(")[0], sources, row)

    def inherited_on_board(self, branch):
        world, state = self.world, self.world.state(branch)
        shown = [row for row in rows(world.tracker) if "not a pick" in row.title]
        for change in world.changes:
            landings = state.adding(change)
            if world.is_gone(change) or any(each.branch != TRUNK for each in landings):
                continue
            ids = {f"[{sha[:7]}]" for each in landings for sha in each.commits}
            is_shown = any(row.pick.partition("(")[0] in ids for row in shown)
            wanted = change in self.to_remove(branch) and (change, branch) not in world.kept
            if not change.is_bundled:
                self.expect(f"the board of {branch} has {change} as undone", is_shown, [wanted])

    def landing_of(self, commit):
        return next(each for each in self.world.landings if commit in each.commits)

    def to_remove(self, branch):
        world = self.world
        return [
            each
            for each in world.changes
            if each in world.state(branch).has and world.is_undone(each)
        ]

    async def audit(self, branch, shipped=frozenset()):
        world, has = self.world, self.world.state(branch).has
        report = await run_json(world.gh, "audit", branch, "-C", str(self.repo.path))
        reported, missing = set(), set()
        for finding in report["findings"]:
            if not finding["command"]:
                continue
            landing = self.landing_of(finding["source"] or finding["commit"])
            what = f"the audit of {branch}: {finding['kind']} {finding['subject']!r}"
            if finding["kind"] == "lacking":
                missing |= set(landing.adds)
                self.expect(what, self.may_be_missing(landing), [True], finding)
            elif finding["kind"] == "follow-up":
                # Nobody here names a cause, so it must take back a part of what the branch has.
                self.expect(what, bool(has.intersection(landing.removes)), [True], finding)
            elif landing.removes:
                # The branch has a revert, which the trunk has undone by landing the change again.
                is_true = set(landing.removes) <= world.state(TRUNK).has - has
                self.expect(what, is_true, [True], finding)
            else:
                reported |= set(landing.adds)
                is_true = any(
                    each in has - shipped and (world.is_undone(each) or world.is_gone(each))
                    for each in landing.adds
                )
                self.expect(what, is_true, [True], finding)
        for change in self.to_remove(branch):
            if change not in shipped:
                what = f"the audit of {branch} reports {change} as reverted"
                self.expect(what, change in reported, [True], report["findings"])
        for change in self.must_be_missing():
            what = f"the audit of {branch} reports {change} as missing"
            self.expect(what, change in missing, [True], report["findings"])
        self.traced(branch, {each["commit"]: each["sources"] for each in report["commits"]})

    def traced(self, branch, sources):
        world = self.world
        for landing in world.state(branch).landings:
            if landing.branch != branch or landing.role not in ("pick", "original"):
                continue
            if any(map(world.is_gone, landing.adds)):
                continue
            found = {
                change
                for commit in landing.commits
                for source in sources.get(commit, [])
                for change in self.landing_of(source).adds
            }
            # They are the trunk's commits with the same change, whichever side had it first.
            wanted = {
                change
                for change in landing.adds
                if any(each.branch == TRUNK for each in world.state(TRUNK).adding(change))
            }
            self.expect(f"the audit's sources of {landing.after[:7]}", found, [wanted])

    def may_be_missing(self, landing):
        older, newer = (self.world.state(each).has for each in RELEASES)
        adds = any(each in older - newer for each in landing.adds)
        # A feature that is held back from the older release is no fix for the newer one.
        undoes = [each for each in landing.removes if each in newer - older]
        return adds or any(map(self.world.is_undone, undoes))

    def must_be_missing(self):
        world = self.world
        older, newer = map(world.state, RELEASES)
        return [
            change
            for change in world.changes
            if change in (older.has & world.state(TRUNK).has) - newer.has
            and is_whole(newer.has | {change})
            and any((e.role, e.branch) == ("pick", RELEASES[0]) for e in older.adding(change))
            and not any(change in each.removes for each in world.landings)
        ]

    async def audit_on_tracker(self, branch):
        world = self.world
        reply = await self.bot.ask(world.tracker, "@bot audit")
        section = reply.partition("### Reverted on")[2].partition("\n### ")[0]
        advised = [each for each in section.split("\n") if "was reverted by" in each]
        advised = "\n".join(each for each in advised if "nothing to fix" not in each)
        for change in world.changes:
            if world.is_gone(change):
                continue
            names = [f"(#{number})" for number in world.numbers(change) if number]
            names += [f"{change.title} ("]
            wanted = change in self.to_remove(branch) and (change, branch) not in world.kept
            if not change.is_bundled:
                what = f"`audit` on the tracker of {branch} reports {change}"
                self.expect(what, any(name in advised for name in names), [wanted], section)
            if wanted:
                is_counted = bool(re.match(r".*: \d+ findings? to fix", reply))
                self.expect(f"the headline for {branch} counts findings", is_counted, [True], reply)

    async def notes(self, branch):
        world, state = self.world, self.world.state(branch)
        notes = await run_json(world.gh, "notes", "acme/widgets", f"v0.9.0..{branch}")
        entries = [entry for section in notes["sections"] for entry in section["entries"]]
        entries += notes["unlabelled"] + notes["without_pull"]
        listed = []
        for entry in entries:
            by_pull = [e for e in world.landings if e.pull and e.pull == entry["number"]]
            landing = by_pull[0] if by_pull else self.landing_of(entry["commits"][0])
            listed += landing.adds
            what = f"the notes of {branch} credit #{entry['number']} {entry['title']!r}"
            if not any(map(world.is_gone, landing.adds)):
                is_original = bool(landing.adds) and landing.role != "pick"
                self.expect(what, is_original, [True], entry)
        flagged = {
            change
            for each in notes["reverted_on_trunk"]
            for change in self.landing_of(each["commit"]).adds
            if not change.is_bundled
        }
        for change in world.changes:
            if world.is_gone(change):
                continue
            what = f"times that the notes of {branch} list {change}"
            self.expect(what, listed.count(change), [int(change in state.has)])
            if all(len(each.adds) == 1 for each in state.adding(change)):
                what = f"the notes of {branch} have {change} as reverted on the trunk"
                self.expect(what, change in flagged, [change in self.to_remove(branch)])
