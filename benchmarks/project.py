"""A repository in the sandbox, with a tracker and a seeded supply of pick requests."""

import random
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from packaging.version import Version

from benchmarks.partial import drop_absent_files
from benchmarks.referee import Referee
from benchmarks.report import WrongAnswer, require
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Comparison, Pull
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox
from bot.sandbox.traffic import Call

LABEL = "release notes: none"
# Requests are drawn from so many of the trunk's newest commits.
_RECENT = 200


@dataclass(frozen=True)
class Request:
    pull: Pull
    commit: str
    tree: str  # What plain git makes of the pick.


def open_tracker(repo: Repo, branch: str) -> Issue:
    title = f"[v{branch.removeprefix('release/')}.99] Release Tracker"
    return repo.open_issue(title, by="maintainer", labels=["release tracker"])


class Project:
    def __init__(self, gh: Sandbox, source: Path, seed: int) -> None:
        self.gh = gh
        self.repo = repo = gh.create_repo("acme/widgets", source=source)
        releases = [name for name in repo.branches if re.fullmatch(r"release/\d+\.\d+", name)]
        require(releases, f"{source} has no branch like release/1.0")
        self.branch = max(releases, key=lambda name: Version(name.removeprefix("release/")))
        drop_absent_files(repo, self.branch)
        # Clear of the numbers in the history.
        repo.last_number = 1_000_000
        open_tracker(repo, self.branch)
        self._requests = self._clean_picks(random.Random(seed))

    def requests(self, count: int) -> list[Request]:
        """Each is given out once."""
        with self.gh.silent():
            found = list(islice(self._requests, count))
        require(len(found) == count, f"too few recent commits apply cleanly to {self.branch}")
        return found

    def advance_trunk(self) -> None:
        """Between two real picks, something has always landed."""
        with self.gh.silent():
            self.repo.commit(self.repo.default_branch, {"NEWS": f"{self.gh.next_id()}\n"})

    async def opened(self, request: Request, head: str, since: int) -> Call:
        """Wait for the call that opens a PR from `head`, and check the PR's tree."""

        def creation() -> Call | None:
            made = (c for c in self.gh.calls[since:] if c.path.endswith("/pulls") and c.is_write)
            return next((c for c in made if c.end and c.body["head"] == head), None)

        try:
            call = await self.gh.until(creation, timeout=60)
        except TimeoutError:
            said = [comment.body for comment in request.pull.bot_comments]
            raise WrongAnswer(f"no PR came from {head}. The replies: {said}") from None
        (pull,) = [pull for pull in self.repo.open_pulls if pull.head == head]
        commit = self.repo.store.commit(pull.head_sha)
        is_right = (commit.tree, commit.parents) == (request.tree, [self.repo.tip(self.branch)])
        require(is_right and pull.base == self.branch, f"{pull.head} is not the right pick")
        return call

    def _clean_picks(self, chance: random.Random) -> Iterator[Request]:
        repo, onto = self.repo, self.repo.sha(self.branch)
        trunk = repo.sha(repo.default_branch)
        recent = repo.git("log", f"-{_RECENT}", "--no-merges", "--format=%H %s", f"{onto}..{trunk}")
        messages = repo.git("log", "--format=%B", f"{onto}...{trunk}")
        landed = re.findall(r"(?m)^(\w+) (.*) \(#(\d+)\)$", recent)
        referee = Referee(repo.path, Path(tempfile.mkdtemp(dir=self.gh.root)))
        for commit, title, number in chance.sample(landed, len(landed)):
            # One that another message names may have been reverted or picked, and is then refused.
            is_named = max(messages.count(title), messages.count(f"#{number}")) > 1
            if is_named or commit[:10] in messages or title.startswith("Revert"):
                continue
            tree = referee.tree([commit], onto)
            if tree and tree != repo.store.commit(onto).tree:
                yield Request(self.squashed(int(number), title, commit), commit, tree)

    def squashed(self, number: int, title: str, commit: str) -> Pull:
        """As on GitHub, the PR's head is another commit than the one that landed."""
        repo, landed = self.repo, self.repo.store.commit(commit)
        head = repo.store.write_commit(
            landed.tree, landed.parents, title, landed.author, landed.author
        )
        comparison = Comparison(repo, landed.parents[0], head)
        pull = Pull(
            repo,
            title,
            None,
            "author",
            number,
            head=f"change-{number}",
            base=repo.default_branch,
            comparison=comparison,
        )
        # GitHub has counted its lines long before anyone asks for a pick.
        require(comparison.size, f"{commit} has no size")
        pull.announce([LABEL])
        pull.mark_merged(landed.parents[0], commit, "maintainer")
        return pull
