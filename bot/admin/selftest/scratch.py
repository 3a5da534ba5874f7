"""All that the test makes on GitHub, and its removal.

A name is noted before its write is sent. The reply can be lost, or cut off by Ctrl-C, and GitHub
may apply the write all the same.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import Struct

from bot.admin.report import Report
from bot.admin.selftest.plan import Plan
from bot.admin.selftest.waiting import Failed, Waiter
from bot.domain.pick_pulls import branch_name
from bot.github.client import GitHub
from bot.github.errors import Refused, Unauthorized, Unreachable
from bot.github.models import GitObject, Issue, Pull
from bot.github.writes import LATE_WRITE_SECONDS
from bot.picks.publish import MAX_BRANCH_NAMES

T = TypeVar("T")

_DELETE_ISSUE = "mutation($id: ID!) { deleteIssue(input: {issueId: $id}) { clientMutationId } }"


class _Commit(Struct):
    tree: GitObject


class _Ref(Struct):
    ref: str


class Tracker(Issue, frozen=True, kw_only=True):
    node_id: str


class Scratch:
    def __init__(self, github: GitHub, plan: Plan, waiter: Waiter) -> None:
        self._github = github
        self._plan = plan
        self._waiter = waiter
        self._note = f"Made by `pickwick selftest`, in the run {plan.run}."
        self._branches: set[str] = set()
        self._labels: set[str] = set()
        self._pulls: set[int] = set()
        self._tracker: Tracker | None = None
        self._unsure_until = 0.0
        self._problems: list[str] = []

    async def commit(self, parent: str, message: str, files: Mapping[str, str]) -> str:
        """No ref leads to it yet, so a repeat does no harm."""
        github = self._github
        entries = [
            {"path": path, "mode": "100644", "type": "blob", "content": content}
            for path, content in files.items()
        ]

        async def attempt() -> str:
            base = (await github.get("git/commits/{sha}", _Commit, sha=parent)).tree.sha
            tree = await github.write(
                "POST", "git/trees", {"base_tree": base, "tree": entries}, GitObject
            )
            commit = {"message": message, "tree": tree.sha, "parents": [parent]}
            return (await github.write("POST", "git/commits", commit, GitObject)).sha

        return await self._waiter.until(attempt)

    async def branch(self, name: str, sha: str) -> None:
        await self._claim(
            self._branches, name, "git/refs", {"ref": f"refs/heads/{name}", "sha": sha}
        )

    async def label(self, name: str) -> None:
        """One that exists is used, and is not ours to remove."""
        if not await self._github.find("labels/{name}", object, name=name):
            await self._claim(self._labels, name, "labels", {"name": name, "color": "ededed"})

    async def pull(self, title: str, head: str, base: str) -> Pull:
        content = {"title": title, "head": head, "base": base, "body": self._note}
        pull = await self._create("pulls", content, Pull)
        self._pulls.add(pull.number)
        return pull

    async def tracker(self) -> Tracker:
        label = self._plan.config.releases.tracker_label
        await self.label(label)
        title = f"[v{self._plan.version}] Release Tracker"
        content = {"title": title, "labels": [label], "body": self._note}
        self._tracker = await self._create("issues", content, Tracker)
        return self._tracker

    async def comment(self, number: int, body: str) -> None:
        await self._create(f"issues/{number}/comments", {"body": body}, object)

    def _is_pick_branch(self, name: str) -> bool:
        """Whether the bot makes this branch for one of our requests."""
        target, template = self._plan.branches.target, self._plan.config.picks.branch_name
        attempts = range(1, MAX_BRANCH_NAMES + 1)
        return any(
            name == branch_name(n, target, a, template) for n in self._pulls for a in attempts
        )

    async def _claim(self, ours: set[str], name: str, path: str, content: object) -> None:
        ours.add(name)
        try:
            await self._create(path, content, object)
        except Refused:
            # The name may have become someone else's.
            ours.remove(name)
            raise

    async def _create(self, path: str, content: object, shape: type[T]) -> T:
        try:
            return await self._github.write("POST", path, content, shape)
        except (Unreachable, asyncio.CancelledError):
            self._unsure_until = self._waiter.clock.now() + LATE_WRITE_SECONDS
            raise

    async def remove(self, report: Report) -> None:
        """Each thing is tried, whatever became of the others."""
        await self._waiter.clock.sleep_until(self._unsure_until)
        await self._try("The tracker", self._remove_tracker)
        await self._try("The PRs", self._close_pulls)
        await self._try("The bot's branches", self._find_pick_branches)
        for name in sorted(self._branches):
            await self._try(f"The branch {name}", partial(self._delete_branch, name))
        for name in sorted(self._labels):
            await self._try(f"The label `{name}`", partial(self._delete_label, name))
        for problem in self._problems:
            report.fail("clean-up", problem, f"Remove it by hand at {self._plan.repo.html_url}")
        if not self._problems:
            report.passed("clean-up", "Its branches and labels are gone, and nothing is open.")
        if self._pulls:
            numbers = ", ".join(f"#{number}" for number in sorted(self._pulls))
            report.note("clean-up", f"GitHub lets nobody delete a PR, so these stay: {numbers}.")
        if self._tracker:
            text = f"GitHub lets only an admin delete an issue, so #{self._tracker.number} stays."
            report.note("clean-up", text)

    async def _try(self, what: str, removal: Callable[[], Awaitable[None]]) -> None:
        try:
            await self._waiter.until(removal)
        except (Failed, Refused, Unauthorized) as error:
            self._problems.append(f"{what} could not be removed. {error}")

    async def _remove_tracker(self) -> None:
        github = self._github
        if self._tracker is None:
            mine = await github.all("issues{?creator}", Tracker, creator=self._plan.user)
            ours = (each for each in mine if each.body == self._note and not each.pull_request)
            self._tracker = next(ours, None)
        if self._tracker:
            await github.send("PATCH", "issues/{n}", {"state": "closed"}, n=self._tracker.number)
            with suppress(Refused):
                await github.graphql(_DELETE_ISSUE, object, id=self._tracker.node_id)
                self._tracker = None

    async def _close_pulls(self) -> None:
        for pull in await self._github.all("pulls{?state}", Pull, state="all"):
            if self._is_ours(pull):
                self._pulls.add(pull.number)
            elif pull.is_open:
                for name in self._branches & {pull.base.ref, pull.head.ref}:
                    self._branches.remove(name)
                    cause = f"Deleting it would close #{pull.number} by {pull.author.login}."
                    self._problems.append(f"The branch {name} was not removed. {cause}")
        # One by one, since the list can be behind.
        for number in sorted(self._pulls):
            if (await self._github.get("pulls/{n}", Pull, n=number)).is_open:
                await self._github.send("PATCH", "pulls/{n}", {"state": "closed"}, n=number)

    def _is_ours(self, pull: Pull) -> bool:
        if pull.author.is_bot:
            return self._is_pick_branch(pull.head.ref)
        return pull.author.login == self._plan.user and pull.body == self._note

    async def _find_pick_branches(self) -> None:
        start = "heads/" + self._plan.config.picks.branch_name.partition("{")[0]
        refs = await self._github.get("git/matching-refs/{ref}", list[_Ref], ref=start)
        names = (each.ref.removeprefix("refs/heads/") for each in refs)
        self._branches.update(filter(self._is_pick_branch, names))

    async def _delete_branch(self, name: str) -> None:
        try:
            await self._github.delete("git/refs/heads/{name}", name=name)
        except Refused as refusal:
            # The bot deletes its own branches too, and so may GitHub after a merge.
            if "does not exist" not in refusal.message:
                raise Failed(refusal) from None

    async def _delete_label(self, name: str) -> None:
        if name != self._plan.label:
            users = await self._github.all("issues{?labels,state}", Issue, labels=name, state="all")
            if theirs := [each.number for each in users if each.body != self._note]:
                raise Failed(f"Someone has put it on #{theirs[0]}.")
        await self._github.delete("labels/{name}", name=name)
