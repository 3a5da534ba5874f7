"""Markdown for the results."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median


class WrongAnswer(Exception):
    """What was measured did not do its job, so it gets no figure."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def against(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def seconds(samples: Sequence[float]) -> str:
    return f"{median(samples):.2f} s ({min(samples):.2f} to {max(samples):.2f})"


def megabytes(size: float) -> str:
    return f"{size / 2**20:.{1 if size < 10 * 2**20 else 0}f} MB"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    git = subprocess.check_output(["git", "--version"], text=True).split()[2]
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores "
        f"({model[1] if model else platform.machine()}) with {memory:.0f} GB, under Linux, "
        f"Python {platform.python_version()} and git {git}. "
        f"The load average at the start was {os.getloadavg()[0]:.1f}.\n"
    )
