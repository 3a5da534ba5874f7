"""How many signed webhooks are taken in a second, beside Probot."""

import asyncio
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import traffic
from benchmarks.options import Options
from benchmarks.processes import CACHE, Listener, cpu_seconds, listening, memory, run
from benchmarks.project import LABEL
from benchmarks.report import against, megabytes, require, table
from benchmarks.server import NO_BUDGET, sandbox, serving
from bot.cli.stage import sandbox_environment

PROBOT = "13.4.7"
CONNECTIONS = 32
ROUND_SECONDS = 3
MAX_IN_A_ROUND = 60_000
SLOW_GITHUB_SECONDS = 5

_HERE = Path(__file__).parent


class Round(msgspec.Struct):
    sent: int
    acknowledged: int
    seconds: float
    p50: float
    p99: float
    wrk_cpu: float
    server_cpu: float = 0


@dataclass(frozen=True)
class Load:
    # The first round is a warm-up.
    rounds: list[Round]
    rss: int

    @property
    def rate(self) -> float:
        return median(each.acknowledged / each.seconds for each in self.rounds[1:])

    @property
    def p99(self) -> float:
        return median(each.p99 for each in self.rounds[1:])

    def cells(self) -> list[str]:
        p50 = median(each.p50 for each in self.rounds[1:])
        cost = median(each.server_cpu / each.sent for each in self.rounds[1:])
        wrk = median(each.wrk_cpu / each.seconds for each in self.rounds[1:])
        times = [f"{p50:.1f} ms", f"{self.p99:.1f} ms", f"{cost * 1e6:,.0f} µs"]
        return [f"{self.rate:,.0f}/s", *times, megabytes(self.rss), f"{wrk:.0%}"]


async def measure(options: Options) -> str:
    require(shutil.which("wrk") and shutil.which("npm"), "this part needs wrk, Node.js and npm")
    repeats = options.slow_repeats
    return "\n".join([await _table(mix, repeats) for mix in (traffic.BUSY, traffic.ALL_JOBS)])


async def _table(mix: traffic.Mix, repeats: int) -> str:
    peer = await _probot(mix, repeats)
    node = await run("node", "--version")
    rows = [[f"Probot {PROBOT} on Node.js {node[1:]}", *peer.cells(), "nothing", "", ""]]
    for name, latency in (("busy", 0), ("waiting on a slow GitHub", SLOW_GITHUB_SECONDS)):
        load, meanwhile = await _pickwick(mix, repeats, latency)
        ratio = load.rate / peer.rate
        goals = f"{against('2x', ratio >= 2)}; {against('lower p99', load.p99 < peer.p99)}"
        cells = [*load.cells(), meanwhile, f"{ratio:.1f}x", goals if mix is traffic.BUSY else ""]
        rows.append([f"Pickwick, workers {name}", *cells])
    bare = await _peer([sys.executable, "-m", "benchmarks.bare"], {}, mix, repeats)
    ratio = bare.rate / peer.rate
    rows.append(["aiohttp, storing nothing", *bare.cells(), "nothing", f"{ratio:.1f}x", ""])
    columns = ["Server", "Rate", "p50", "p99", "CPU each", "RSS", "wrk's CPU"]
    columns += ["Meanwhile", "Ratio", "Target"]
    return table(f"{mix.title}, on {CONNECTIONS} connections", columns, rows)


async def _probot(mix: traffic.Mix, repeats: int) -> Load:
    folder = CACHE / f"probot-{PROBOT}"
    if not (folder / "package-lock.json").exists():
        # With the user's environment, which may name a registry.
        npm = await asyncio.create_subprocess_exec(
            "npm",
            "install",
            "--silent",
            "--ignore-scripts",
            "--no-audit",
            "--prefix",
            folder,
            f"probot@{PROBOT}",
        )
        require(await npm.wait() == 0, "npm could not install Probot")
    variables = {"NODE_PATH": str(folder / "node_modules"), "NODE_ENV": "production"}
    return await _peer(["node", str(_HERE / "probot.cjs")], variables, mix, repeats)


async def _peer(
    command: list[str], variables: dict[str, str], mix: traffic.Mix, repeats: int
) -> Load:
    async with sandbox() as gh:
        bodies, _ = traffic.write(gh, mix)
        variables = sandbox_environment(gh, gh.root) | NO_BUDGET | variables
        async with listening(command, variables, gh.root / "log") as listener:
            return await _load(listener, bodies, repeats)


async def _pickwick(mix: traffic.Mix, repeats: int, latency: float) -> tuple[Load, str]:
    async with sandbox() as gh:
        bodies, events = traffic.write(gh, mix)
        async with serving(gh) as server:
            gh.repo_names["acme/widgets"].open_pull("Let it read the config", labels=[LABEL])
            await server.settle()
            gh.latency, since = latency, len(gh.calls)
            load = await _load(server.listener, bodies, repeats)
            await server.listener.kill()
        jobs = server.query("SELECT delivery, state FROM jobs WHERE delivery LIKE 'round%'")
        acknowledged = {
            f"round{index}-{serial}"
            for index, each in enumerate(load.rounds)
            for serial in range(1, each.sent + 1)
            if events[serial % len(events)] == traffic.NEEDS_JOB
        }
        lost = acknowledged - {delivery for delivery, _ in jobs}
        require(not lost, f"{len(lost)} acknowledged webhooks have no job")
        stored = len({delivery for delivery, _ in jobs})
        done = sum(state == "done" for _, state in jobs)
        calls = len(gh.calls) - since
    sent = sum(each.sent for each in load.rounds)
    return load, f"{stored:,} of {sent:,} stored; {done:,} jobs done, {calls:,} API calls"


async def _load(listener: Listener, bodies: Path, repeats: int) -> Load:
    rounds, pid = [], listener.process.pid
    for index in range(repeats + 1):
        before = cpu_seconds(pid)
        output = await run(
            *("wrk", "-t1", f"-c{CONNECTIONS}", f"-d{ROUND_SECONDS + 1}", "--timeout=10"),
            *("-s", _HERE / "webhooks.lua", listener.url, "--", bodies, f"round{index}-"),
            *(str(ROUND_SECONDS), str(MAX_IN_A_ROUND)),
        )
        rounds.append(found := msgspec.json.decode(output.splitlines()[-1], type=Round))
        found.server_cpu = cpu_seconds(pid) - before
        require(found.acknowledged == found.sent, f"not every webhook was acknowledged: {found}")
    return Load(rounds, memory(pid).rss)
