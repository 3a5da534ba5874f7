"""The Action in place of the server: each job that the workflows start is one `pickwick event`."""

from itertools import count

from bot.action.run import DEADLINE_SECONDS, handle_event
from bot.action.workflows import workflow_files
from bot.sandbox import actions
from bot.sandbox.server import Sandbox
from tests.support import Bot

# From an event until its job's step, at the least.
START_SECONDS = 15


class WithWorkflows(Sandbox):
    """Each new repository has the workflows that `pickwick init` writes, and no App."""

    def __init__(self, root, **options):
        super().__init__(root, slug=actions.SLUG)
        self.workflows = workflow_files(**options)
        self.actions.enabled = self.actions.may_open_pulls = True

    def create_repo(self, full_name, files=None, **options):
        files = files if options.get("source") else {**self.workflows, **(files or {})}
        return super().create_repo(full_name, files, **options | {"installed": False})


class Runner(Bot):
    def __init__(self, github, data_dir):
        super().__init__(github, data_dir)
        self.runs, self.reports, self.environment = [], [], {}
        self._folders = (data_dir / str(n) for n in count())

    async def start(self, environment=None):
        self.environment = environment or {}

    async def restart(self, *, wipe=False, **environment):
        """Every run starts with nothing."""
        await self.start(environment)

    async def run(self, run, deadline=DEADLINE_SECONDS, **environment):
        with self.github.actions.runner(run, next(self._folders)) as variables:
            variables |= self.environment | environment
            report = await handle_event(variables, self.clock, deadline)
        self.runs.append(run)
        self.reports.append(report)
        return report

    def next_run(self):
        self.clock.skip(START_SECONDS)
        return self.github.actions.pending.popleft()

    async def settle(self, seconds=None):
        while self.github.actions.pending:
            await self.run(self.next_run())
        self._let_github_catch_up()

    async def sweep(self):
        await self.settle()
        for repo in self.github.repos.values():
            self.github.actions.schedule(repo)
        await self.settle()

    async def failed_jobs(self):
        self.expects_failures = True
        return [(r.event, why) for r in self.reports for why in (*r.failures, *r.hindrances)]
