"""What a run was asked for."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import histories


@dataclass(frozen=True)
class Options:
    clone: Path | None
    backport_action: Path | None
    cases: Path | None
    repeats: int
    seed: int

    @property
    def main_repository(self) -> Path:
        return self.clone or histories.generated(histories.MEDIUM)

    @property
    def slow_repeats(self) -> int:
        """For what takes many seconds each time."""
        return min(self.repeats, 3)
