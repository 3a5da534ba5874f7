"""Which PRs are watched, and when GitHub is read again for each.

A read costs about ten calls, so events only keep count of the jobs that are still running. That
tells without asking GitHub when the last one has ended.
"""

import zlib
from collections.abc import Iterable

from msgspec import Struct

from bot.ci.jobs import CIJob
from bot.config.model import Config
from bot.store.records import Kind, Records
from bot.store.spending import HOUR

# After an event, GitHub is read this long after the last read at the latest.
PACE_SECONDS = 720
# Lets a burst of events end, and the next stage of a pipeline begin.
QUIET_SECONDS = 3
# The longest wait after what looks like the end of CI, until that has misled too often in an hour.
END_SECONDS = 6
_ENDS, _ENDS_IN_QUICK_SUCCESSION = 6, 2
_MAX_MIDWAY = 500


def tag(name: str) -> int:
    """Short for a job's name."""
    return zlib.crc32(name.encode())


class WatchedPull(Struct, omit_defaults=True):
    """One PR. Jobs that change it share a key."""

    number: int
    sha: str = ""
    base: str = ""
    is_pick: bool = False
    # It has the comment, or someone has asked for it.
    shown: bool = False
    fork_author: str = ""

    read_at: float = 0
    # Of the latest news.
    heard_at: float = 0
    # The times of the reads that came ahead of the pace.
    early_looks: list[float] = []
    # Those of them that came when CI seemed to have ended.
    end_looks: list[float] = []
    # And those of them that came after a job that is not known to have a stage after it.
    likely_end_looks: list[float] = []
    # The job that ended last, unless it failed, and whether a stage has followed it before.
    last_job: int = 0
    is_midway: bool = False
    # No job has started since a workflow, or a job outside Actions, ended.
    may_have_ended: bool = False
    # A new job has started just after such a read.
    has_quick_stages: bool = False
    log_reads: list[float] = []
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

    def is_wanted(self, config: Config) -> bool:
        is_on_board = self.is_pick or config.picks.is_release_branch(self.base)
        return config.ci.mode != "off" and (self.shown or is_on_board or config.ci.mode == "all")

    def move_to(self, sha: str, base: str) -> None:
        if (sha, base) != (self.sha, self.base):
            self.sha, self.base, self.merge_base = sha, base, ""
            self.running, self.ended, self.undecided, self.has_failures = [], set(), set(), False
            # Anyone can push to a fork, so that does not start the count of reads again.
            if not self.fork_author:
                self.early_looks, self.end_looks, self.log_reads = [], [], []
                self.likely_end_looks = []
            self.may_have_ended = self.has_quick_stages = self.is_midway = False

    def hear(self, name: str | None, outcome: str, now: float, *, in_workflow: bool) -> None:
        """An event on the head. One for a whole suite has no name.

        A workflow's suite ends after its last stage, so its jobs need not be taken for the end.
        """
        was_idle, job = not self.running, tag(name or "")
        if name and outcome != "pending":
            self.ended.add(job)
            self.last_job = 0 if outcome == "failed" else job
            if job in self.running:
                self.running.remove(job)
        # For a job that has ended it is a late event or a re-run, and only a read can tell.
        elif name and job not in self.ended and job not in self.running:
            self.running.append(job)
            self.has_quick_stages |= self._seems_over(was_idle) and now < self.read_at + 10
            self.may_have_ended = False
        self.may_have_ended |= outcome != "pending" and not in_workflow
        is_first_failure = outcome == "failed" and not self.has_failures
        self.has_failures |= is_first_failure
        if was_idle or not self.running or is_first_failure:
            self.has_news, self.heard_at = True, now

    def saw(self, jobs: Iterable[CIJob]) -> None:
        self.running, self.ended = [], set()
        for job in jobs:
            if job.name and job.last.outcome == "pending":
                self.running.append(tag(job.name))
            elif job.name:
                self.ended.add(tag(job.name))

    def looked(self, now: float, *, asked: bool) -> None:
        if not asked and now < self.read_at + PACE_SECONDS:
            self.early_looks = [*_recent(self.early_looks, now), now]
            if self._seems_over(not self.running):
                self.end_looks = [*_recent(self.end_looks, now), now]
                if not self.is_midway:
                    self.likely_end_looks = [*_recent(self.likely_end_looks, now), now]
        self.read_at, self.has_news = now, False

    def wait(self, now: float) -> float:
        """Seconds until the next read. News brings it forward, by less with each early read."""
        due = self.read_at + PACE_SECONDS
        if self.has_news or not self.running:
            quiet = max(QUIET_SECONDS, 2 ** len(_recent(self.early_looks, now)))
            if self._seems_over(not self.running):
                spare = _ENDS_IN_QUICK_SUCCESSION if self.has_quick_stages else _ENDS
                looks = self.end_looks if self.is_midway else self.likely_end_looks
                excess = max(len(_recent(looks, now)) + 1 - spare, 0)
                quiet = min(quiet, END_SECONDS * 2**excess)
            due = min(due, max(self.heard_at, self.read_at) + quiet)
        return max(due - now, 0)

    def _seems_over(self, is_idle: bool) -> bool:
        return is_idle and self.may_have_ended


def _recent(times: list[float], now: float) -> list[float]:
    return [at for at in times if at > now - HOUR]


WATCHES = Kind("ci-watch", WatchedPull, keep_days=400)
# From a commit to the PRs that wait on its jobs. Check runs name no PR if that is a fork's.
WATCHERS = Kind("ci-watchers", frozenset[int], keep_days=90)
# The repository's jobs after which CI seemed to have ended, and then went on. Newest last.
_MIDWAY = Kind("ci-midway", tuple[int, ...], keep_days=90)


async def note_event(
    records: Records,
    watch: WatchedPull,
    name: str | None,
    outcome: str,
    now: float,
    *,
    in_workflow: bool,
) -> None:
    """Hear it, and learn the pipeline's stages, so that they leave a quick read for its end."""
    before = watch.last_job if watch.may_have_ended and not watch.running else 0
    watch.hear(name, outcome, now, in_workflow=in_workflow)
    if before and watch.running and not watch.is_midway:
        await records.change(_MIDWAY, "jobs", lambda jobs: (*(jobs or ()), before)[-_MAX_MIDWAY:])
    elif watch.may_have_ended and not watch.running:
        watch.is_midway = watch.last_job in (await records.get(_MIDWAY, "jobs") or ())


async def listen(records: Records, sha: str, number: int) -> None:
    await records.change(WATCHERS, sha, lambda numbers: (numbers or frozenset()) | {number})


async def stop_listening(records: Records, sha: str, number: int) -> None:
    await records.change(WATCHERS, sha, lambda numbers: (numbers or frozenset()) - {number} or None)
