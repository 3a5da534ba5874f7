"""Run programs and servers, and weigh them."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".cache/bench"

# Nothing else is inherited: a proxy, a token or a DATABASE_URL could lead away from loopback.
_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "LANG": "C.UTF-8",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_COMMITTER_NAME": "maintainer",
    "GIT_COMMITTER_EMAIL": "maintainer@example.com",
}
_START_SECONDS = 30


async def run(*command: str | Path, cwd: Path = ROOT, **variables: str) -> str:
    return await _run(command, cwd, variables, ok=[0])


async def pickwick(root: Path, *words: str | Path, **variables: str) -> str:
    """The command line of a checkout. It exits with 1 for a finding or a conflict."""
    return await _run([sys.executable, "-m", "bot", *words], root, variables, ok=[0, 1])


async def _run(
    command: Sequence[str | Path], cwd: Path, variables: dict[str, str], ok: Sequence[int]
) -> str:
    process = await asyncio.create_subprocess_exec(
        *command, cwd=cwd, env=_ENVIRONMENT | variables, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    )
    output, errors = await process.communicate()
    if process.returncode not in ok:
        raise RuntimeError(f"{command} failed: {(output + errors).decode()[-2000:]}")
    return output.decode().strip()


@dataclass(frozen=True)
class Listener:
    process: asyncio.subprocess.Process
    url: str

    async def kill(self) -> None:
        await _kill(self.process)


@asynccontextmanager
async def listening(
    command: Sequence[str | Path], variables: Mapping[str, str], log: Path, root: Path = ROOT
) -> AsyncIterator[Listener]:
    """A server that chooses a port on loopback, and logs it."""
    with log.open("wb") as file:
        process = await asyncio.create_subprocess_exec(
            *command, cwd=root, env={**_ENVIRONMENT, **variables}, stdout=file, stderr=file
        )
    try:
        async with asyncio.timeout(_START_SECONDS):
            while not (port := re.search(r'"port": ?(\d+)', log.read_text())):
                if process.returncode is not None:
                    raise RuntimeError(f"{command} did not start: {log.read_text()}")
                await asyncio.sleep(0.005)
        yield Listener(process, f"http://127.0.0.1:{port[1]}")
    finally:
        await _kill(process)


async def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.wait()


class Memory(NamedTuple):
    """Bytes. RSS counts a shared page in every process that maps it; PSS divides it among them."""

    pss: int
    rss: int


def memory(pid: int) -> Memory:
    """Of a process and all its descendants."""
    pss = rss = 0
    family = [pid]
    for member in family:
        folder = Path(f"/proc/{member}")
        with suppress(OSError, KeyError):  # It has ended meanwhile.
            # Until it starts its program, a child shows its parent's memory as its own.
            if member != pid and (folder / "exe").samefile(f"/proc/{pid}/exe"):
                continue
            sizes = dict(re.findall(r"(\w+): +(\d+) kB", (folder / "smaps_rollup").read_text()))
            pss, rss = pss + int(sizes["Pss"]), rss + int(sizes["Rss"])
            for children in folder.glob("task/*/children"):
                family.extend(map(int, children.read_text().split()))
    return Memory(pss * 1024, rss * 1024)


def cpu_seconds(pid: int, *, children: bool = False) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11 : 15 if children else 13])) / os.sysconf("SC_CLK_TCK")


async def disk(folder: Path) -> int:
    return int((await run("du", "-sk", folder)).split()[0]) * 1024
