"""Time this version and another one in turns."""

import resource
import time
from typing import NamedTuple

from benchmarks.processes import cpu_seconds


class Took(NamedTuple):
    seconds: float
    # Of all the processes that took part, git's server among them.
    cpu: float


def now(*servers: int) -> Took:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    own = time.process_time() + children.ru_utime + children.ru_stime
    return Took(time.monotonic(), own + sum(cpu_seconds(pid, children=True) for pid in servers))


def since(start: Took, *servers: int) -> Took:
    end = now(*servers)
    return Took(end.seconds - start.seconds, end.cpu - start.cpu)
