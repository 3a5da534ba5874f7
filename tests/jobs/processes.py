"""The server as it is deployed: `python -m bot`, in a process of its own."""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import bot

ROOT = Path(bot.__file__).parent.parent


class ServerProcess:
    """It can be started again and again. `output` has the lines of all its lives."""

    def __init__(self, environment, module="bot"):
        self.module = module
        self.environment = {"PATH": os.environ["PATH"], **environment}
        self.output = []
        self.port = None
        self.process = None

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if self.process:
            await self.end(signal.SIGKILL)

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", self.module),
            cwd=ROOT,
            env=self.environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=2**24,
        )
        settled = asyncio.Event()
        self._reading = asyncio.create_task(self._read(settled))
        await settled.wait()
        if self.port is None:
            raise RuntimeError("the server did not start:\n" + "".join(self.output[-20:]))

    async def end(self, signal_number):
        """Signal it, and give its exit status."""
        self.port = None
        with suppress(ProcessLookupError):
            self.process.send_signal(signal_number)
        await self._reading
        return await self.process.wait()

    def logged(self, event):
        lines = [json.loads(line) for line in self.output if event in line]
        return [line for line in lines if line["event"] == event]

    async def _read(self, settled):
        async for raw in self.process.stdout:
            self.output.append(line := raw.decode())
            if '"event": "listening"' in line:
                self.port = json.loads(line)["port"]
                settled.set()
        self.port = None
        settled.set()
