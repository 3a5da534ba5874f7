"""Large inputs for `bounds.py`. Each checks the server's answer, and says what it sent."""

import asyncio
import io
import json
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiohttp

from benchmarks.report import require
from benchmarks.server import Server
from bot.config.model import CONFIG_PATH
from bot.git.limits import PULL_PATHS
from bot.markdown import plural
from bot.sandbox.model.pulls import Pull

MB = 2**20
RELEASE = "release/1.0"
PICK = f"@bot cherry-pick --onto {RELEASE} -c critical"
LABEL = "release notes: none"
_PIECE = b" " * 2**16

Files = Mapping[str, str]


class Scene:
    """A repository with a release, its tracker, and the merged PR #1."""

    def __init__(self, server: Server, seconds: float) -> None:
        self.server, self.gh, self._seconds = server, server.gh, seconds
        # With no wait for the next hour's calls, all the work comes at once.
        self.gh.limits.primary = 10**7
        self.gh.webhooks.concurrency = 8
        with self.gh.silent():
            self.repo = self.gh.create_repo("acme/widgets", files={"app.py": "x = 1\n"})
            self.repo.branch(RELEASE)
            self.repo.add_label(LABEL)
            self.fix = self.merged({"app.py": "x = 2\n"})
            self.tracker = self.repo.open_issue(
                "[v1.0.0] Release Tracker", by="maintainer", labels=["release tracker"]
            )

    def merged(self, files: Files) -> Pull:
        pull = self.repo.open_pull(f"Fix {self.repo.last_number}", files=files, labels=[LABEL])
        pull.merge("squash")
        return pull

    async def settle(self) -> None:
        await self.server.settle(within=10, seconds=self._seconds)
        refused = [(each.name, each.status) for each in self.gh.webhooks.log if each.status != "OK"]
        require(not refused, f"deliveries were refused: {refused[:3]}")

    async def ask(self, pull: Pull, text: str, answer: str) -> None:
        pull.comment(text, by="maintainer")
        await self.settle()
        said = "\n".join(comment.body for comment in reversed(pull.bot_comments))
        require(answer in said, f"expected {answer!r}, and got: {said[:500]}")

    def branch(self, name: str, commits: Iterable[tuple[str, Files]]) -> None:
        """On the release branch. Git writes large ones far faster than the sandbox does."""
        script, parent = [], f"from refs/heads/{RELEASE}\n"
        for message, files in commits:
            script.append(f"commit refs/heads/{name}\ncommitter A <a@example.org> 0 +0000\n")
            script.append(f"data {len(message)}\n{message}\n{parent}")
            script += [f"M 644 inline {p}\ndata {len(text)}\n{text}\n" for p, text in files.items()]
            parent = ""
        self.repo.git("fast-import", "--quiet", stdin="".join(script).encode())

    async def backports(
        self, count: int, commits: Iterable[tuple[str, Files]], verdict: str
    ) -> None:
        """Strangers' PRs that claim to be picks of #1."""
        self.branch("large", commits)
        pulls = []
        for index in range(count):
            own = {f"own-{index}": "1\n"}
            options = {"base": RELEASE, "by": f"stranger{index}", "labels": [LABEL]}
            pulls.append(
                self.repo.open_pull("Backport #1", head="large", files=own, fork=True, **options)  # type: ignore[arg-type]
            )
        await self.ask(self.fix, "@bot help", "cherry-pick")
        for pull in pulls:
            run = self.repo.check(pull.head_sha, "Cherry-pick fidelity")
            require(run and run.title == verdict, f"the check says {run and run.title}")
        board = "".join(comment.body for comment in self.tracker.bot_comments)
        require(all(f"#{pull.number} " in board for pull in pulls), "the board lacks a PR")

    async def flood(self, count: int, stated: int, sent: int) -> None:
        """A real command must get through while these are sent, and while they are held."""
        async with self.flooding(count, stated, sent) as is_sent:
            await self.ask(self.fix, "@bot help", "cherry-pick")
            await asyncio.to_thread(is_sent.wait, self._seconds)
            await self.ask(self.fix, PICK, "Picked onto")

    @asynccontextmanager
    async def flooding(
        self, count: int, stated: int, sent: int, every: float | None = None
    ) -> AsyncIterator[threading.Event]:
        """Bodies with a false signature: one wave, or a new one `every` so many seconds."""
        address = urlsplit(self.server.listener.url)
        head = (
            f"POST /webhook HTTP/1.1\r\nHost: pickwick\r\nContent-Length: {stated}\r\n"
            f"X-Hub-Signature-256: sha256={'0' * 64}\r\n\r\n"
        )
        is_sent, is_over = threading.Event(), threading.Event()

        async def send() -> asyncio.StreamWriter | None:
            with suppress(ConnectionError):
                _, writer = await asyncio.open_connection(address.hostname, address.port)
                writer.write(head.encode())
                for _ in range(sent // len(_PIECE)):
                    writer.write(_PIECE)
                    await writer.drain()
                    await asyncio.sleep(0)
                return writer
            return None

        async def send_all() -> None:
            while not is_over.is_set():
                writers = await asyncio.gather(*(send() for _ in range(count)))
                is_sent.set()
                await asyncio.to_thread(is_over.wait, every)
                for writer in filter(None, writers):
                    writer.transport.abort()

        # On a loop of its own, or the sandbox would be as slow a sender as these.
        sending = asyncio.create_task(asyncio.to_thread(asyncio.run, send_all()))
        try:
            await asyncio.sleep(0.3)
            yield is_sent
        finally:
            is_over.set()
            await sending


def _short_lines(size: int, name: str) -> dict[str, str]:
    """No two alike, in files that are each just small enough to compare."""
    rows = 19_000
    return {
        f"{name}/{n}.txt": "".join(f"{n * rows + row:07x}\n" for row in range(rows))
        for n in range(size // (rows * 8))
    }


async def unfinished(scene: Scene, times: int) -> str:
    await scene.flood(400 * times, MB, MB - len(_PIECE))
    return f"{400 * times:,} unfinished bodies of 1 MB"


async def false(scene: Scene, times: int) -> str:
    await scene.flood(30 * times, 25 * MB, 25 * MB)
    return f"{30 * times} bodies of 25 MB with a false signature"


async def pushes(scene: Scene, times: int) -> str:
    gh = scene.gh
    scene.repo.commit("main", {"other.py": "1\n"})
    await scene.settle()
    (delivery,) = (each for each in gh.webhooks.log if each.event == "push")
    paths = [f"src/{n}.c" for n in range(1500)]
    commit = delivery.payload["commits"][0] | {"modified": paths, "message": "Revert #1\n" * 200}
    payload = delivery.payload | {"commits": [commit] * (24 * MB // len(json.dumps(commit)))}
    body = json.dumps(payload).encode()
    async with aiohttp.ClientSession() as session:
        for index in range(times):
            headers = gh.webhooks.headers(delivery, body) | {"X-GitHub-Delivery": str(index)}
            url = f"{scene.server.listener.url}/webhook"
            async with session.post(url, data=io.BytesIO(body), headers=headers) as reply:
                require(reply.status == 202, f"a push got {reply.status}")
    await scene.settle()
    return f"{plural(times, 'signed push event')} of 24 MB"


async def one_file(scene: Scene, times: int) -> str:
    files = {"junk.txt": "a\n" * (5 * MB * times)}
    await scene.backports(1, [("Junk", files)], "Too large to compare")
    return f"A fork's PR with {10 * times} MB of short lines in one file"


async def many_pulls(scene: Scene, times: int) -> str:
    await scene.backports(times, [("Junk", _short_lines(10 * MB, "junk"))], "Too large to compare")
    return f"{plural(times, 'PR')} at once, with 10 MB of them in 68 files"


async def many_files(scene: Scene, times: int) -> str:
    files = {f"{n // 100}/{n % 100}": "a\n" for n in range(9000 * times)}
    verdict = "Too large to compare" if len(files) >= PULL_PATHS else "Differs from its source"
    await scene.backports(1, [("Junk", files)], verdict)
    return f"A fork's PR with {len(files):,} files"


async def messages(scene: Scene, times: int) -> str:
    text = "Revert #1 (cherry picked from commit\nCo-authored-by:" + " " * MB
    await scene.backports(1, [(text, {})] * 10 * times, "Too large to compare")
    return f"A fork's PR with {10 * times} MB of commit messages"


def _large_pull(scene: Scene, times: int) -> Pull:
    with scene.gh.silent():
        pull = scene.merged(_short_lines(10 * MB * times, "vendor"))
        scene.repo.commit("main", {"vendor/0.txt": "later\n"})
    return pull


async def large_pick(scene: Scene, times: int) -> str:
    await scene.ask(_large_pull(scene, times), PICK, "Picked onto")
    return f"A pick of {10 * times} MB of short lines"


async def conflict(scene: Scene, times: int) -> str:
    def version(number: int) -> Files:
        return {"table": "".join(f"{n} {number}\nrow {n}\n" for n in range(500 * times))}

    with scene.gh.silent():
        for branch in ("main", RELEASE):
            scene.repo.commit(branch, version(0), "Add the table")
        *_, pull = [scene.merged(version(number)) for number in range(1, 5)]
    await scene.ask(pull, PICK, "it conflicts")
    return f"A conflict in {500 * times:,} places, with three prerequisites"


async def pattern(scene: Scene, times: int) -> str:
    scene.repo.commit("main", {CONFIG_PATH: 'picks: {branches: ["release/+(+([0-9])?(.))"]}'})
    await scene.ask(scene.fix, PICK.replace("1.0", "1" * 40 * times + "x"), "not a release branch")
    return f"`release/+(+([0-9])?(.))` on {40 * times} digits and a letter"


async def config(scene: Scene, times: int) -> str:
    rules = [{"label": LABEL, "paths": [f"**/{'*a' * 90}{n}"]} for n in range(20 * times)]
    branches = [RELEASE, *(f"*(*({'|'.join('a' * 90)})){n}" for n in range(25))]
    text = json.dumps({"labels": {"auto": rules}, "picks": {"branches": branches}})
    scene.repo.commit("main", {CONFIG_PATH: text})
    await scene.settle()
    files = {f"{'a' * 200}{n}": "1\n" for n in range(30 * times)}
    pull = scene.repo.open_pull("Long names", files=files)
    await scene.ask(scene.fix, PICK, "Picked onto")
    require(LABEL in pull.labels, "no rule was applied")
    return f"A {len(text) // 1024} KB config of such patterns, on {len(files)} long paths"


async def comments(scene: Scene, times: int) -> str:
    lines = (
        "@bot cherry-pick " + "‚" * 970,
        "@bot cherry-pick " + "--x " * 240,
        "@bot label " + "ab " * 320,
        "> - " * 200 + "`a ``b <!-- <pre " * 10,
    )
    for index in range(4 * times):
        rows = (f"{lines[index % 4]}{n % 19}\n" for n in range(64))
        scene.fix.comment("@bot help\n\n" + "".join(rows), by="maintainer")
    await scene.ask(scene.fix, PICK, "Picked onto")
    return f"{4 * times} comments of 64,000 characters that are slow to read"


async def requests(scene: Scene, times: int) -> str:
    with scene.gh.silent():
        pulls = [scene.merged({f"fix-{n}.py": "1\n"}) for n in range(60 * times)]
    for pull in pulls:
        pull.comment(PICK, by="maintainer")
    await scene.settle()
    require(len(scene.repo.open_pulls) == len(pulls), "a request has no PR")
    return f"{len(pulls)} requests at once"


async def open_pulls(scene: Scene, times: int) -> str:
    with scene.gh.silent():
        pulls = [scene.repo.open_pull("Open", labels=[LABEL]) for _ in range(1000 * times)]
    scene.repo.commit("main", {CONFIG_PATH: "labels: {mode: advise}"})
    await scene.settle()
    runs = (scene.repo.check(pull.head_sha, "Release notes label") for pull in pulls)
    require(all(runs), "an open PR was not checked")
    return f"A config push with {len(pulls):,} open PRs"


async def flood_and_diffs(scene: Scene, times: int) -> str:
    pull = _large_pull(scene, 1)
    # This many fill the cap on held bodies. Each is dropped after 30 s, so they are renewed sooner.
    async with scene.flooding(400, MB, MB - len(_PIECE), every=20):
        compared, _ = await asyncio.gather(
            many_pulls(scene, times), scene.ask(pull, PICK, "Picked onto")
        )
    return f"400 unfinished bodies, a pick of 10 MB, and {compared}"


_ALL = (
    *(unfinished, false, pushes, one_file, many_pulls, many_files, messages, large_pick),
    *(conflict, pattern, config, comments, requests, open_pulls, flood_and_diffs),
)
INPUTS: dict[str, Callable[[Scene, int], Awaitable[str]]] = {each.__name__: each for each in _ALL}
