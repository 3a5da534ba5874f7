"""Run git with a known environment, a time-out, and no survivors."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Self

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
    async def spawn(
        self, *args: str, stdin: int | IO[Any] = asyncio.subprocess.PIPE
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        starting = asyncio.ensure_future(self._start(args, stdin))
        try:
            # Cancelled halfway, asyncio would wait for ever on the pipes that git's children hold.
            yield await asyncio.shield(starting)
        finally:
            process = await starting
            if process.returncode is None:
                # The whole group, since git leaves the network to its children.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()

    async def _start(self, args: Sequence[str], stdin: int | IO[Any]) -> asyncio.subprocess.Process:
        try:
            return await asyncio.create_subprocess_exec(
                "git",
                *args,
                cwd=self.cwd,
                env=self.env,
                stdin=stdin,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise CommandFailed(f"cannot run git: {error}") from None

    async def attempt(
        self, *args: str, stdin: bytes | IO[bytes] = b"", seconds: float = limits.LOCAL_SECONDS
    ) -> Finished:
        data, source = (
            (stdin, asyncio.subprocess.PIPE) if isinstance(stdin, bytes) else (b"", stdin)
        )
        try:
            async with (
                asyncio.timeout(seconds),
                self.spawn(*args, stdin=source if stdin else asyncio.subprocess.DEVNULL) as process,
            ):
                output, errors = await process.communicate(data or None)
                return Finished(await process.wait(), output, self.scrub(errors))
        except TimeoutError:
            raise GitError(f"git {args[0]} took more than {seconds} s") from None

    async def stream(self, *args: str, stdin: bytes = b"") -> AsyncGenerator[bytes]:
        """The output in small pieces, for what may be huge. Use it with `aclosing`."""
        clock, seconds = asyncio.get_running_loop().time, float(limits.LOCAL_SECONDS)
        async with self.spawn(*args) as process:
            assert process.stdin and process.stdout and process.stderr  # noqa: PT018
            errors = asyncio.create_task(process.stderr.read())
            # Git may have ended already, and its exit code will say why.
            with suppress(RuntimeError):
                process.stdin.write(stdin)
            process.stdin.close()
            try:
                while True:
                    # The time that the reader takes is not git's.
                    start = clock()
                    async with asyncio.timeout(seconds):
                        piece = await process.stdout.read(_PIECE_BYTES)
                    seconds -= clock() - start
                    if not piece:
                        break
                    yield piece
                if code := await process.wait():
                    cause = self.scrub(await errors)
                    raise CommandFailed(f"git {args[0]} failed ({code}): {cause}")
            except TimeoutError:
                raise GitError(f"git {args[0]} took more than {limits.LOCAL_SECONDS} s") from None
            finally:
                errors.cancel()
                await asyncio.wait([errors])
                if process.returncode is not None:
                    # A pipe closes only once it has been read to its end.
                    await process.stdout.read()

    async def run(self, *args: str, stdin: bytes | IO[bytes] = b"") -> bytes:
        finished = await self.attempt(*args, stdin=stdin)
        if finished.code:
            raise CommandFailed(f"git {args[0]} failed ({finished.code}): {finished.errors}")
        return finished.output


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
