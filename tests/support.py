"""Shorthands that many tests share."""

import re
import shutil

import sqlalchemy as sa

from bot.cli.stage import Stage
from bot.store.tables import jobs

PICK = "@bot cherry-pick --onto release/1.0 -c critical"
NONE = "release notes: none"
GATE = "Release notes label"
FIDELITY = "Cherry-pick fidelity"
CONFIG = ".github/pickwick.yml"


class Bot(Stage):
    expects_failures = False
    # The longest wait that `settle` and `ask` skip. A long story must wait for the budgets.
    patience = 60

    async def settle(self, seconds=None):
        with self.clock.paused():
            await super().settle(self.patience if seconds is None else seconds)

    async def restart(self, *, wipe=False, **environment):
        """`wipe` deletes the database and the git cache."""
        await self.stop()
        if wipe:
            self.wipe()
        await self.start(environment)

    def wipe(self):
        shutil.rmtree(self.data_dir)

    async def close(self):
        await self.stop()

    async def sweep(self):
        await self.settle()
        await self.server.sweep()
        await self.settle()

    async def jobs(self, **where):
        query = sa.select(jobs).filter_by(**where).order_by(jobs.c.id)
        return await self.server.services.database.fetch(query)

    async def failed_jobs(self):
        self.expects_failures = True
        return [(job.kind, job.error) for job in await self.jobs(state="failed")]

    async def ask(self, thread, body, by="maintainer"):
        """Comment, let the bot finish, and give the text of the comments that it added."""
        await self.settle()
        before = {comment.id for comment in thread.bot_comments}
        thread.comment(body, by=by)
        await self.settle()
        return "\n".join(visible(c.body) for c in thread.bot_comments if c.id not in before)


def widgets(gh):
    """`acme/widgets`, with a release branch cut from its first commit."""
    with gh.silent():
        repo = gh.create_repo("acme/widgets", files={"app.py": "x = 1\n", "README.md": "Widgets\n"})
        repo.branch("release/1.0")
        for name in ("release notes: none", "release notes: runtime", "release notes: docs"):
            repo.add_label(name)
    return repo


def visible(body):
    return re.sub(r"(?m)^<!-- pickwick:.*$", "", body).strip()


def offered(text):
    """The commands that a message gives to copy."""
    return re.findall(r"(?m)^```\n(@.*)\n```$", text)


def configure(repo, text):
    return repo.commit("main", {CONFIG: text}, "Configure the bot")


def merged(repo, title="Fix the crash", files=None, *, method="squash", **options):
    """A labelled PR that has landed."""
    if "commits" not in options:
        options["files"] = files or {"app.py": "x = 2\n"}
    pull = repo.open_pull(title, **{"labels": [NONE], **options})
    pull.merge(method)
    return pull


def open_tracker(repo, title="[v1.0.0] Release Tracker"):
    return repo.open_issue(title, by="maintainer", labels=["release tracker"])


def picks_of(repo):
    return [pull for pull in repo.pulls if pull.head.startswith("pickwick/")]
