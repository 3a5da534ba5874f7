"""Run git with a known environment, a time-out, and no survivors."""

import asyncio
import os
import re
import shutil
import signal
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_hex
from subprocess import Popen
from typing import Self

from bot.git import limits
from bot.git.errors import CommandFailed, GitError

_INHERITED = re.compile(
    r"PATH|LD_LIBRARY_PATH|GIT_EXEC_PATH|TMPDIR|(?i:(https?|all|no)_proxy)"
    r"|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE|GIT_SSL_CA(INFO|PATH)"
)
_PERSONAL = re.compile(r"HOME|XDG_CONFIG_HOME|SSH_\w+|GIT_SSH\w*|GIT_CONFIG_(GLOBAL|SYSTEM)")
_NEUTRAL = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}

_PIECE_BYTES = 64 * 1024
# Git would wait if it wrote twice as much as this to stderr, which is read last.
_ERROR_BYTES = 16 * limits.MIB
_IDLE_PROCESSES = 2
_OLDEST = (2, 39)
_INSTALL = (
    "Install git 2.39 or newer. "
    "On Heroku: heroku buildpacks:add --index 1 heroku-community/apt, and deploy again."
)


def _inherit(names: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if names.fullmatch(name)}


def _common_environment() -> dict[str, str]:
    inherited = _inherit(_INHERITED)
    # Python trusts the CAs in SSL_CERT_FILE. Git has its own variable, which wins if it is set.
    if authorities := inherited.get("SSL_CERT_FILE"):
        inherited.setdefault("GIT_SSL_CAINFO", authorities)
    return inherited | _NEUTRAL


def sealed_environment() -> dict[str, str]:
    """Nothing that a user or an administrator has configured reaches git through this."""
    ignored = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return _common_environment() | ignored | {"GIT_ATTR_NOSYSTEM": "1"}


def personal_environment() -> dict[str, str]:
    """For finding a user's own clone and reaching its remote, never for computing a result."""
    return _common_environment() | _inherit(_PERSONAL)


def lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))


@dataclass(frozen=True)
class Finished:
    code: int
    output: bytes
    errors: str


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def using(self, **env: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def configured(self, config: Mapping[str, str]) -> Self:
        """Through the environment, which other users cannot read as they can the arguments."""
        earlier = int(self.env.get("GIT_CONFIG_COUNT", 0))
        env = {"GIT_CONFIG_COUNT": str(earlier + len(config))}
        for index, (key, value) in enumerate(config.items(), earlier):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return self.using(**env)

    def inside(self, work_tree: Path) -> Self:
        return replace(self.using(GIT_WORK_TREE=work_tree), cwd=work_tree)

    def scrub(self, output: bytes) -> str:
        text = output.decode(errors="replace").strip()
        for secret in self.secrets:
            text = text.replace(secret, "***")
        return text[-4000:]

    @asynccontextmanager
    async def spawn(self, *args: str) -> AsyncIterator["Process"]:
        async with AsyncExitStack() as stack:
            with ExitStack() as theirs:
                stdin, to_git = await _channel(stack, theirs)
                stdout, output = await _channel(stack, theirs)
                stderr, errors = await _channel(stack, theirs, _ERROR_BYTES)
                # Not through the event loop, whose `fork` costs more than most commands do.
                try:
                    child = Popen(  # noqa: ASYNC220
                        ["git", *args],
                        cwd=self.cwd,
                        env=self.env,
                        stdin=stdin,
                        stdout=stdout,
                        stderr=stderr,
                        start_new_session=True,
                    )
                except OSError as error:
                    raise CommandFailed(f"cannot run git: {error}") from None
            process = Process(self, args[0], child, to_git[1], output[0], errors[0])
            stack.push_async_callback(process.end)
            yield process

    async def attempt(
        self, *args: str, stdin: bytes = b"", seconds: float = limits.LOCAL_SECONDS
    ) -> Finished:
        async with self.spawn(*args) as process:
            process.write(stdin)
            return await process.finish(seconds)

    async def stream(self, *args: str, stdin: bytes = b"") -> AsyncGenerator[bytes]:
        """The output in small pieces, for what may be huge. Use it with `aclosing`."""
        async with self.spawn(*args) as process, aclosing(process.output()) as output:
            process.write(stdin)
            process.close_input()
            async for piece in output:
                yield piece
            await process.succeed()

    async def run(self, *args: str, stdin: bytes = b"") -> bytes:
        async with self.spawn(*args) as process:
            process.write(stdin)
            return await process.succeed()


async def _channel(
    ours: AsyncExitStack, theirs: ExitStack, limit: int = _PIECE_BYTES
) -> tuple[int, tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    """The child's end, and ours. Not a pipe, which uvloop would close twice."""
    near, far = socket.socketpair()
    theirs.enter_context(far)
    reader, writer = await asyncio.open_unix_connection(sock=near, limit=limit)
    ours.callback(_abort, writer.transport)
    return far.fileno(), (reader, writer)


def _abort(transport: asyncio.WriteTransport) -> None:
    # In asyncio's own loop, it fails once a `close` has sent the rest of a long input.
    if not transport.is_closing() or transport.get_write_buffer_size():
        transport.abort()


@dataclass
class Process:
    """A git command that is running."""

    _git: Git
    _name: str
    _child: Popen[bytes]
    _input: asyncio.StreamWriter
    _output: asyncio.StreamReader
    _errors: asyncio.StreamReader

    def write(self, data: bytes) -> None:
        # Git may have ended already, and its exit code will say why.
        if not self._input.is_closing():
            self._input.write(data)

    async def drain(self) -> None:
        """Wait until git has taken most of what was written."""
        with suppress(ConnectionError):
            await self._input.drain()

    def close_input(self) -> None:
        self._input.close()

    async def output(self, seconds: float = limits.LOCAL_SECONDS) -> AsyncGenerator[bytes]:
        """The time that the reader takes does not count as git's."""
        clock, left = asyncio.get_running_loop().time, seconds
        while True:
            start = clock()
            try:
                async with asyncio.timeout(left):
                    piece = await self._output.read(_PIECE_BYTES)
            except TimeoutError:
                raise GitError(f"git {self._name} took more than {seconds} s") from None
            left -= clock() - start
            if not piece:
                return
            yield piece

    async def finish(self, seconds: float = limits.LOCAL_SECONDS) -> Finished:
        self.close_input()
        output = b"".join([piece async for piece in self.output(seconds)])
        errors = await self._errors.read()
        return Finished(await self._wait(), output, self._git.scrub(errors))

    async def succeed(self) -> bytes:
        finished = await self.finish()
        if finished.code:
            raise CommandFailed(f"git {self._name} failed ({finished.code}): {finished.errors}")
        return finished.output

    async def end(self) -> None:
        if self._child.returncode is None:
            # The whole group, since git leaves the network to its children.
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
        await self._wait()

    async def _wait(self) -> int:
        code = self._child.poll()
        return await asyncio.to_thread(self._child.wait) if code is None else code


class Batch:
    """A command that answers one request after another, so that it has to start only once.

    Git does not mark the end of an answer. So each request ends with a random word, in the form
    of `last_line`, and git says it back in the form of `echo`.
    """

    def __init__(self, git: Git, args: Sequence[str], last_line: str, echo: str) -> None:
        self._git, self._args = git, args
        word = f"end-{token_hex(16)}"
        self._last_line, self._echo = last_line.format(word).encode(), echo.format(word).encode()
        self._idle: list[tuple[Process, AsyncExitStack]] = []
        self._outdated: list[tuple[Process, AsyncExitStack]] = []

    async def start(self) -> None:
        """Have a process ready, such as while the network is awaited."""
        if not self._idle:
            async with self._borrow():
                pass

    async def ask(self, request: bytes) -> AsyncGenerator[bytes]:
        """The answer in small pieces. Use it with `aclosing`."""
        held, size = b"", len(self._echo)
        async with self._borrow() as process, aclosing(process.output()) as output:
            process.write(request + self._last_line)
            async for piece in output:
                if (held := held + piece).endswith(self._echo):
                    break
                yield held[:-size]
                held = held[-size:]
            else:
                await process.succeed()
                raise CommandFailed(f"git {self._args[0]} ended before its answer")
        yield held[:-size]

    def start_over(self) -> None:
        """A running git would go on reading the folders that it has found."""
        self._outdated += self._idle
        self._idle = []

    async def close(self) -> None:
        self.start_over()
        async with AsyncExitStack() as stack:
            while self._outdated:
                stack.push_async_exit(self._outdated.pop()[1])

    @asynccontextmanager
    async def _borrow(self) -> AsyncIterator[Process]:
        if self._idle:
            process, owner = self._idle.pop()
        else:
            owner = AsyncExitStack()
            process = await owner.enter_async_context(self._git.spawn(*self._args))
        # A request that fails, or is not read to its end, takes its process with it.
        async with AsyncExitStack() as stack:
            stack.push_async_callback(owner.aclose)
            yield process
            if len(self._idle) < _IDLE_PROCESSES:
                stack.pop_all()
                self._idle.append((process, owner))


class UnfitGit(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause
        self.remedy = remedy


async def usable_version() -> str:
    git = Git(Path("/"), sealed_environment())
    try:
        version = os.fsdecode(await git.run("version")).strip()
        helpers = os.fsdecode(await git.run("--exec-path")).strip()
    except GitError as error:
        raise UnfitGit(f"{error}.", _INSTALL) from None
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise UnfitGit(f"{version} is too old to pick without a checkout.", _INSTALL)
    if not shutil.which("git-remote-https", path=helpers):
        remedy = "Set GIT_EXEC_PATH to the folder that holds it, or install git again."
        raise UnfitGit(f"git-remote-https is not in {helpers}.", remedy)
    return version
