"""Whose turn it is, so that one busy installation never starves another."""

from collections import Counter
from collections.abc import Iterable
from itertools import count

from bot.jobs.model import LANE_WORKERS, SPARE_WORKERS, Lane


class Workers:
    """One lane's workers, and the installations that have them."""

    def __init__(self, lane: Lane) -> None:
        self.size = LANE_WORKERS[lane]
        self._busy: Counter[int] = Counter()
        self._last_turn: Counter[int] = Counter()
        self._turns = count(1)

    @property
    def any_busy(self) -> bool:
        return bool(self._busy)

    def next_up(self, waiting: Iterable[int]) -> int | None:
        """The installation with the fewest workers, if it may have another."""
        if self._busy.total() >= self.size:
            return None
        first = min(
            waiting, key=lambda each: (self._busy[each], self._last_turn[each]), default=None
        )
        return None if first is None or self._busy[first] >= self.size - SPARE_WORKERS else first

    def take(self, installation: int) -> None:
        self._busy[installation] += 1
        self._last_turn[installation] = next(self._turns)

    def give_back(self, installation: int) -> None:
        self._busy -= Counter([installation])
