"""The end of an Actions job's log, and the errors in it."""

import asyncio
import re
from collections.abc import Iterable, Sequence

import aiohttp
from yarl import URL

from bot.ci import patterns
from bot.ci.jobs import COLOUR, MAX_ERROR_CHARACTERS, PARTIAL, best_first
from bot.github import markers
from bot.github.errors import Elsewhere, Refused, Unreachable
from bot.logs import redact
from bot.proxy import proxy_for
from bot.runtime.context import Context

TAIL_BYTES = 512 * 1024
# For a host that does not send a part of a file.
MAX_DOWNLOAD_BYTES = 16 * 2**20
_END_CHARACTERS = 80
_TIMEOUT = aiohttp.ClientTimeout(total=5)

_TIME = re.compile(r"(?m)^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?")
_STEP = re.compile(r"(?m)^(?=##\[group\]Run |Post job cleanup\.)")
_SCRIPT = re.compile(r"(?s)\A##\[group\]Run .*?##\[endgroup\]")
_ERROR_MARK = "##[error]"
_PREFIX = re.compile("^" + patterns.PREFIX)
_WRAPPER = re.compile("|".join(patterns.WRAPPERS), re.I)
# Rust puts an error's file, and a panic's message, on the next line.
_CONTINUED = re.compile(r"(?m)^(error.*(?=\n *--> )|thread .*:\d+:$)\n *")
_TABLES = patterns.TESTS, patterns.COMPILERS, patterns.HEADINGS, patterns.TOOLS, patterns.REASONS
_TESTS, _COMPILERS, _HEADINGS, _TOOLS, _REASONS = (
    [re.compile(pattern) for pattern in table.values()] for table in _TABLES
)
_WITHOUT_SUMMARY = [re.compile(patterns.TESTS[tool]) for tool in patterns.WITHOUT_SUMMARY]


def patterns_version(own: Sequence[str]) -> str:
    """Both sides of a comparison must have met the same patterns."""
    return markers.digest(str((own, _TABLES)))


async def read_errors(ctx: Context, job: int, own: Sequence[str]) -> tuple[str, ...] | None:
    """None if the log is not to be had. A job's id is that of its check run."""
    try:
        await ctx.github.get("actions/jobs/{job}/logs", object, job=job)
    except Elsewhere as redirect:
        if (text := await _tail(ctx, redirect.url)) is not None:
            return await asyncio.to_thread(errors_in, text, own)
    except (Refused, Unreachable):
        pass
    return None


async def _tail(ctx: Context, url: URL) -> str | None:
    """The address is signed, so this sends no credentials."""
    connection = ctx.services.account.connection
    if url.scheme not in ("https", URL(connection.api_url).scheme):
        return None
    headers = {"accept-encoding": "identity"}
    try:
        async with aiohttp.ClientSession(timeout=_TIMEOUT, proxy=proxy_for(str(url))) as session:
            response = await session.get(url, headers=headers, allow_redirects=False)
            size = response.content_length or 0
            if response.status == 200 and size > TAIL_BYTES:
                # Azure's storage takes no range that counts from the end.
                response.close()
                headers["range"] = f"bytes={size - TAIL_BYTES}-{size - 1}"
                response = await session.get(url, headers=headers, allow_redirects=False)
            async with response:
                return await _last_lines(response) if response.status in (200, 206) else None
    except (aiohttp.ClientError, TimeoutError):
        return None


async def _last_lines(response: aiohttp.ClientResponse) -> str | None:
    tail, size = b"", 0
    async for chunk in response.content.iter_chunked(TAIL_BYTES):
        tail, size = (tail + chunk)[-TAIL_BYTES:], size + len(chunk)
        if size > MAX_DOWNLOAD_BYTES:
            return None
    return (tail.partition(b"\n")[2] if size >= TAIL_BYTES else tail).decode(errors="replace")


def errors_in(log: str, own: Sequence[str] = ()) -> tuple[str, ...]:
    """The lines that fit the repository's `own` patterns, the failing tests, and other errors.

    The tests' reasons come last, so that a test that fails in another way is another error.
    """
    log = redact(COLOUR.sub("", _TIME.sub("", log))).replace("\0", "").replace("\r\n", "\n")
    steps = _STEP.split(log)
    failed = [step for step in steps if _ERROR_MARK in step] or steps
    text = "\n".join(_SCRIPT.sub("", step) for step in failed).replace(_ERROR_MARK, "")
    lines = [_shortened(line.strip()) for line in _CONTINUED.sub(r"\1 ", text).splitlines()]
    found = [line for line in lines if any(_fits(line, pattern) for pattern in own)]
    lines = [_PREFIX.sub("", line).strip() for line in lines]
    found += [*_matches(lines, _TESTS), *_matches(lines, _COMPILERS)]
    found = found or list(_matches(lines, _HEADINGS))
    found += [error for error in _matches(lines, _TOOLS) if not _WRAPPER.search(error)]
    errors = best_first([*found, *_matches(lines, _REASONS)] if found else [])
    lacks_start = _ERROR_MARK in steps[0] and any(_matches(lines, _WITHOUT_SUMMARY))
    # The first line of a private key, with no last one, takes the rest of the log with it.
    return (*errors, PARTIAL) if lacks_start or log.rstrip().endswith("[redacted]") else errors


def _shortened(line: str) -> str:
    """The end stays too, since some tools put their verdict there."""
    if len(line) <= MAX_ERROR_CHARACTERS:
        return line
    return f"{line[: MAX_ERROR_CHARACTERS - _END_CHARACTERS - 1]}…{line[-_END_CHARACTERS:]}"


def _matches(lines: Iterable[str], table: Sequence[re.Pattern[str]]) -> Iterable[str]:
    for line in dict.fromkeys(lines):
        if found := next(filter(None, (pattern.match(line) for pattern in table)), None):
            yield found[found.lastindex or 0]


def _fits(line: str, pattern: str) -> bool:
    """Whether the line starts so, with `*` for any text. No line can make this slow."""
    first, *others = pattern.strip().split("*")
    if not line.startswith(first):
        return False
    rest = line[len(first) :]
    for part in filter(None, others):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return True
