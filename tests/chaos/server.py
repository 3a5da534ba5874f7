"""`python -m bot`, on a clock that the run can move forward for all its processes at once."""

import mmap
import os
import struct
import time
from pathlib import Path

import uvloop

from bot.clock import Clock
from bot.logs import configure_logs
from bot.server.app import serve
from bot.settings import load_settings

SKIPPED = struct.Struct("d")


class SharedClock(Clock):
    def __init__(self, path):
        with Path(path).open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), SKIPPED.size)

    def now(self):
        return time.time() + SKIPPED.unpack(self._memory)[0]

    def skip(self, seconds):
        self._memory[:] = SKIPPED.pack(SKIPPED.unpack(self._memory)[0] + seconds)


if __name__ == "__main__":
    configure_logs()
    uvloop.run(serve(load_settings(os.environ), SharedClock(os.environ["CHAOS_CLOCK"])))
