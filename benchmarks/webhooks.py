"""How many signed webhooks are taken in a second, beside Probot."""

import asyncio
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.options import Options
from benchmarks.processes import CACHE, Listener, cpu_seconds, listening, memory, run
from benchmarks.project import LABEL
from benchmarks.report import against, megabytes, require, table
from benchmarks.server import NO_BUDGET, sandbox, serving
from bot.cli.stage import sandbox_environment
from bot.sandbox.server import Sandbox

PROBOT = "13.4.7"
BODY_BYTES = 25_000
CONNECTIONS = 32
# Jobs for one commit share a run, so a single body would leave the workers with nothing to do.
PULLS = 200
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
    peer = await _probot(options.slow_repeats)
    node = await run("node", "--version")
    rows = [[f"Probot {PROBOT} on Node.js {node[1:]}", *peer.cells(), "nothing", "", ""]]
    for name, latency in (("busy", 0), ("waiting on a slow GitHub", SLOW_GITHUB_SECONDS)):
        load, meanwhile = await _pickwick(options.slow_repeats, latency)
        ratio = load.rate / peer.rate
        goals = f"{against('2x', ratio >= 2)}; {against('lower p99', load.p99 < peer.p99)}"
        rows.append([f"Pickwick, workers {name}", *load.cells(), meanwhile, f"{ratio:.1f}x", goals])
    bare = await _peer([sys.executable, "-m", "benchmarks.bare"], {}, options.slow_repeats)
    ratio = bare.rate / peer.rate
    rows.append(["aiohttp, storing nothing", *bare.cells(), "nothing", f"{ratio:.1f}x", ""])
    columns = ["Server", "Rate", "p50", "p99", "CPU each", "RSS", "wrk's CPU"]
    columns += ["Meanwhile", "Ratio", "Target"]
    return table(f"Signed 25 KB webhooks on {CONNECTIONS} connections", columns, rows)


async def _probot(repeats: int) -> Load:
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
    return await _peer(["node", str(_HERE / "probot.cjs")], variables, repeats)


async def _peer(command: list[str], variables: dict[str, str], repeats: int) -> Load:
    async with sandbox() as gh:
        bodies = _write_bodies(gh)
        variables = sandbox_environment(gh, gh.root) | NO_BUDGET | variables
        async with listening(command, variables, gh.root / "log") as listener:
            return await _load(listener, bodies, repeats)


async def _pickwick(repeats: int, latency: float) -> tuple[Load, str]:
    async with sandbox() as gh:
        bodies = _write_bodies(gh)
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
        }
        lost = acknowledged - {delivery for delivery, _ in jobs}
        require(not lost, f"{len(lost)} acknowledged webhooks have no job")
        done = sum(state == "done" for _, state in jobs)
        calls = len(gh.calls) - since
    return load, f"{len(acknowledged):,} stored, {done:,} done, {calls:,} API calls"


def _write_bodies(gh: Sandbox) -> Path:
    """A push to each of many labelled PRs, as the sandbox would announce it."""
    repo = gh.create_repo("acme/widgets")
    pulls = [repo.open_pull(f"Change {n}", labels=[LABEL], body="") for n in range(PULLS)]
    gh.webhooks.hold()
    gh.webhook_url = gh.web_url  # Without one, no event is made. These are never sent to it.
    for pull in pulls:
        pull.push({"pushed.txt": f"{pull.number}\n"}, "Push")
    pushes = [each for each in gh.webhooks.held if each.name == "pull_request.synchronize"]
    gh.webhook_url = None
    gh.webhooks.release(lambda held: [])
    lines = []
    for delivery in pushes:
        delivery.payload["pull_request"]["body"] = ""
        room = BODY_BYTES - len(msgspec.json.encode(delivery.payload))
        delivery.payload["pull_request"]["body"] = ("words " * room)[:room]
        body = msgspec.json.encode(delivery.payload)
        require(len(body) == BODY_BYTES, f"a body has {len(body)} bytes")
        lines.append(
            f"{gh.webhooks.headers(delivery, body)['X-Hub-Signature-256']} {body.decode()}\n"
        )
    (file := gh.root / "bodies").write_text("".join(lines))
    return file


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
