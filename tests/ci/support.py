"""Acting as CI, and reading the summary."""

import re

from bot.domain.ci import CI_RESULTS
from bot.runtime.context import RouteContext
from bot.store.refs import RepoRef
from tests.support import NONE, PICK, merged, picks_of

EXIT_CODE = "Process completed with exit code 1."


def passes(repo, sha, *names, **fields):
    for name in names:
        repo.report_check(sha, name, conclusion="success", **fields)


def fails(repo, sha, *names, error=None, **fields):
    """As Actions does: no output, and the error in an annotation."""
    for name in names:
        notes = [{"message": EXIT_CODE}, {"message": error or f"AssertionError in {name}"}]
        repo.report_check(sha, name, conclusion="failure", annotations=notes, **fields)


def exits(repo, sha, name, log, step="Test"):
    """An ordinary job of Actions: only its log has the error."""
    script = "##[group]Run make\nerror: only echoed\n##[endgroup]"
    text = log and f"{script}\n{log}\n##[error]{EXIT_CODE}\nPost job cleanup.\nfatal: no git"
    notes = [{"message": EXIT_CODE}]
    repo.report_check(
        sha, name, conclusion="failure", annotations=notes, failed_step=step, log=text
    )


def starts(repo, sha, *names, **fields):
    for name in names:
        repo.report_check(sha, name, status="queued", **fields)


def advance(repo, branch="main"):
    return repo.commit(branch, {"log.txt": repo.tip(branch)}, "Move on")


def open_pull(repo, **options):
    return repo.open_pull("Tune the cache", **{"labels": [NONE], **options})


async def open_pick(bot, repo):
    await bot.ask(merged(repo), PICK)
    return picks_of(repo)[-1]


def summaries(pull):
    return [comment for comment in pull.bot_comments if '"subject":"ci"' in comment.body]


def summary(pull):
    (comment,) = summaries(pull)
    return comment.body


def headline(pull):
    return summary(pull).splitlines()[0].split(" ", 2)[2]


def sections(pull):
    """Each section's title, and the jobs that it links."""
    found = re.findall(r"(?s)<summary><b>(.*?) \(\d+\)</b></summary>(.*?)</details>", summary(pull))
    return {title: re.findall(r"(?m)^- \[(?:CI / )?(.*?)\]\(http", body) for title, body in found}


async def result(bot, repo, pull):
    ctx = RouteContext(bot.server.services, RepoRef(repo.installation.id, repo.id))
    return await ctx.records.get(CI_RESULTS, pull.number)


async def wait(bot, seconds):
    end = bot.clock.now() + seconds
    await bot.settle(seconds)
    bot.clock.skip(end - bot.clock.now())
