"""Real git requests, of each kind that a pick makes."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.admin.report import Report
from bot.git.cache import GitCache
from bot.git.errors import AuthFailed, GitError, TooLarge
from bot.git.process import UnfitGit, usable_version
from bot.git.remote import Remote, RemoteRepo
from bot.github.credentials import App
from bot.store.refs import RepoRef

_NETWORK = "Let this machine reach that address. Check HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE."
_FILTERS = "Let the server, and any proxy before it, allow git's protocol version 2 and filters."


async def check_fetch(report: Report, app: App, repo: RepoRef) -> None:
    try:
        await usable_version()
    except UnfitGit:
        return report.skip("fetch", "It needs git.")
    try:
        git = await _fetch(app, repo)
    except AuthFailed as error:
        text = f"{repo.clone_url} refuses the App's token: {error}"
        return report.fail("fetch", text, "Grant the App's permissions, and run this again.")
    except TooLarge as error:
        return report.fail("fetch", f"A plain `git fetch` would bring {error}.", _FILTERS)
    except GitError as error:
        return report.fail("fetch", f"{repo.clone_url} cannot be fetched: {error}", _NETWORK)
    if git is None:
        remedy = f"Push `{repo.default_branch}`."
        return report.warn("fetch", "Git answers, but there is no commit to fetch.", remedy)
    if git.refusal:
        text = "Only plain `git fetch` works. It is slower, and keeps a whole clone."
        return report.warn("fetch", f"{text} The cause: {git.refusal}", _FILTERS)
    return report.ok("fetch", "Partial fetches work, over git's protocol version 2.")


async def _fetch(app: App, repo: RepoRef) -> RemoteRepo | None:
    token = await app.credentials(repo).token()
    with TemporaryDirectory(prefix="pickwick-") as folder:
        cache = GitCache(Path(folder), max_bytes=0)
        async with cache.open(Remote(repo.clone_url, token, repo.installation, repo.id)) as git:
            read = partial(_read_tip, git, repo.default_branch)
            return (
                git if await app.connection.new_tokens.retrying(token, AuthFailed, read) else None
            )


async def _read_tip(git: RemoteRepo, branch: str) -> bool:
    """Its ref, its trees, its place in history and one of its files."""
    if (tip := await git.tip(branch)) is None:
        return False
    await git.commits([tip], (await git.commit(tip)).parents)
    rows = [row.split() for row in (await git.workspace.git.run("ls-tree", tip)).splitlines()]
    await git.blobs([row[2].decode() for row in rows if row[1] == b"blob"][:1])
    return True
