"""Which PRs are watched, and when each is due another look.

A look costs about ten calls, so events only keep count of the jobs that are still running. That
tells without asking GitHub when the last one has ended.
"""

import zlib
from collections.abc import Iterable

from msgspec import Struct

from bot.ci.jobs import CIJob
from bot.config.model import Config
from bot.store.records import Kind, Records
from bot.store.spending import HOUR

PACE_SECONDS = 720
# Lets a burst of events end, and the next stage of a pipeline begin.
QUIET_SECONDS = 3
# How many looks in an hour may come ahead of the pace. News leaves some for the final state.
EARLY_FOR_NEWS = 3
EARLY_FOR_END = 6
# After that many false ends, it takes a longer silence to be believed.
EARLY_IN_ALL = 9
LONG_QUIET_SECONDS = 90
# Up to this many jobs, every failure is news. With more, only the first is.
FEW_JOBS = 100


def tag(name: str) -> int:
    """Short for a job's name."""
    return zlib.crc32(name.encode())


class Watch(Struct, omit_defaults=True):
    """One PR. Jobs that change it share a key."""

    number: int
    sha: str = ""
    base: str = ""
    is_pick: bool = False
    # It has the comment, or someone has asked for it.
    shown: bool = False
    # Only people without triage rights have asked.
    for_outsider: bool = False
    # Anyone can push to a fork, and each push is news, so each author has a ration.
    fork_author: str = ""

    read_at: float = 0
    heard_at: float = 0
    early_looks: list[float] = []
    has_news: bool = False
    has_failures: bool = False
    has_incidents: bool = False
    running: list[int] = []
    ended: set[int] = set()

    merge_base: str = ""
    # Failed jobs that have no result on the merge base yet.
    undecided: set[int] = set()
    # The base branch's newest commits, and when they were listed.
    history: list[str] = []
    history_at: float = 0

    @property
    def job_count(self) -> int:
        return len(self.running) + len(self.ended)

    def is_wanted_unasked(self, config: Config) -> bool:
        return config.ci.mode == "all" or self.is_pick or config.picks.is_release_branch(self.base)

    def is_wanted(self, config: Config) -> bool:
        return config.ci.mode != "off" and (self.shown or self.is_wanted_unasked(config))

    def move_to(self, sha: str, base: str) -> None:
        if (sha, base) != (self.sha, self.base):
            self.sha, self.base, self.merge_base = sha, base, ""
            self.running, self.ended, self.undecided, self.early_looks = [], set(), set(), []
            self.has_failures = False

    def hear(self, name: str | None, outcome: str, now: float) -> None:
        """An event on the head. One for a whole suite has no name."""
        self.heard_at = now
        if name is None:
            return
        job = tag(name)
        if outcome != "pending":
            is_cheap = self.job_count <= FEW_JOBS
            self.has_news |= outcome == "failed" and (is_cheap or not self.has_failures)
            self.ended.add(job)
            if job in self.running:
                self.running.remove(job)
        # For a job that has ended it is a late event or a re-run, and only a look can tell.
        elif job not in self.ended and job not in self.running:
            self.has_news |= not self.running
            self.running.append(job)

    def saw(self, jobs: Iterable[CIJob]) -> None:
        self.running, self.ended = [], set()
        for job in jobs:
            if job.name and job.last.outcome == "pending":
                self.running.append(tag(job.name))
            elif job.name:
                self.ended.add(tag(job.name))

    def looked(self, now: float, *, asked: bool) -> None:
        if not asked and now < self.read_at + PACE_SECONDS:
            self.early_looks = [*self._early(now), now]
        self.read_at, self.has_news = now, False

    def wait(self, now: float) -> float:
        """Seconds until the next look may be taken."""
        due, early = self.read_at + PACE_SECONDS, len(self._early(now))
        if self.has_news and early < EARLY_FOR_NEWS:
            return 0
        if not self.running and early < EARLY_IN_ALL:
            quiet = QUIET_SECONDS if early < EARLY_FOR_END else LONG_QUIET_SECONDS
            due = min(due, self.heard_at + quiet)
        return max(due - now, 0)

    def _early(self, now: float) -> list[float]:
        return [at for at in self.early_looks if at > now - HOUR]


WATCHES = Kind("ci-watch", Watch, keep_days=400)
# From a commit to the PRs that wait on its jobs. Check runs name no PR if that is a fork's.
WATCHERS = Kind("ci-watchers", frozenset[int], keep_days=90)


async def listen(records: Records, sha: str, number: int) -> None:
    await records.change(WATCHERS, sha, lambda numbers: (numbers or frozenset()) | {number})


async def stop_listening(records: Records, sha: str, number: int) -> None:
    await records.change(WATCHERS, sha, lambda numbers: (numbers or frozenset()) - {number} or None)
