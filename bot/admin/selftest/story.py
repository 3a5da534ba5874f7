"""The steps, and what each expects of the deployment."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from msgspec import Struct, ValidationError

from bot.admin.report import Report
from bot.admin.selftest.plan import Plan
from bot.admin.selftest.scratch import Scratch
from bot.admin.selftest.waiting import Failed, NotYet, Waiter
from bot.commands.pick_line import pick_command
from bot.commands.words import quote
from bot.domain.checks import FIDELITY_CHECK, GATE_CHECK
from bot.domain.pick_pulls import pull_address
from bot.domain.requests import Request
from bot.github import markers
from bot.github.client import GitHub
from bot.github.credentials import Identity
from bot.github.errors import RateLimited, Refused, Unauthorized, Unreachable
from bot.github.labels import add_labels
from bot.github.models import Comment, Pull
from bot.labels.gate import needs_label
from bot.runtime.configs import read_file
from bot.tracker.issues import entry_subject

_PICKED, _NOT_PICKED, _GAVE_UP = "**Picked onto", "**Not picked onto", "**This could not be done"
_FIXED = "fixed\n"
_LAST_WAIT_SECONDS = 30
_QUOTED_CHARACTERS = 600


class _Output(Struct):
    title: str | None = None


class _Run(Struct):
    id: int
    output: _Output
    app: Identity
    conclusion: str | None = None

    def __str__(self) -> str:
        return f"{self.conclusion or 'pending'} ({self.output.title})"


class Story:
    # The later steps use what the earlier ones found.
    _bot: Identity
    _tracker: int
    _start: str
    _fix: Pull
    _pick: Pull

    def __init__(
        self, report: Report, github: GitHub, plan: Plan, waiter: Waiter, scratch: Scratch
    ) -> None:
        self._report = report
        self._github = github
        self._plan = plan
        self._waiter = waiter
        self._scratch = scratch
        self._clean_file, self._contested_file = f"{plan.name}/fix.txt", f"{plan.name}/version.txt"
        self._unanswered: Pull | None = None

    async def play(self) -> None:
        rules = "Check the token's rights, and the repository's rules for branches."
        is_ready = await self._step("set-up", self._set_up, rules)
        is_ready = await self._step("deployment", self._deployment, possible=is_ready)
        if self._plan.config.labels.mode == "off":
            self._report.skip("label check", "The config turns it off.")
        else:
            await self._step("label check", self._label_check, possible=is_ready)
        is_picked = await self._step("clean pick", self._clean_pick, possible=is_ready)
        await self._step("conflict", self._conflict, possible=is_ready)
        await self._step("tracker entry", self._tracker_entry, possible=is_picked)

    async def let_bot_finish(self) -> None:
        """A pick that is under way could push its branch after the clean-up."""
        if pull := self._unanswered:
            waiter = replace(self._waiter, seconds=min(self._waiter.seconds, _LAST_WAIT_SECONDS))
            with suppress(Failed, Refused, Unauthorized):
                await waiter.until(lambda: self._outcome(pull))

    async def _step(
        self,
        subject: str,
        step: Callable[[], Awaitable[str]],
        remedy: str = "",
        *,
        possible: bool = True,
    ) -> bool:
        if not possible:
            self._report.skip(subject, "It needs a step that has failed.")
            return False
        try:
            self._report.passed(subject, await step())
        except (Failed, Refused, Unauthorized, Unreachable, RateLimited, ValidationError) as error:
            doctor = f"pickwick doctor {self._plan.repo.full_name}"
            remedy = remedy or f"Beside the server, run `{doctor}` and `pickwick jobs list`."
            self._report.fail(subject, str(error), remedy)
            return False
        return True

    async def _set_up(self) -> str:
        scratch, plan, file = self._scratch, self._plan, self._contested_file
        source, target = plan.branches
        await scratch.label(plan.label)
        self._start = await scratch.commit(plan.trunk_tip, "Start the self-test", {file: "1\n"})
        await scratch.branch(source, self._start)
        await scratch.branch(
            target, await scratch.commit(self._start, "Set version 2", {file: "2\n"})
        )
        self._tracker = (await scratch.tracker()).number
        self._fix = await self._propose("fix", "Self-test: a fix", self._clean_file)
        return f"Made {source}, {target}, the tracker #{self._tracker} and #{self._fix.number}."

    async def _deployment(self) -> str:
        """Every PR to a release branch gets this check, which also tells the App's name."""
        self._bot = (await self._waiter.until(lambda: self._check(self._fix, FIDELITY_CHECK))).app
        return f"{self._bot.login} heard of #{self._fix.number}, and checked it."

    async def _label_check(self) -> str:
        plan, rules = self._plan, self._plan.config.labels
        head, title = f"{plan.name}-label", "Self-test: a PR without a label"
        files = {f"{plan.name}/label.txt": _FIXED}
        await self._scratch.branch(head, await self._scratch.commit(plan.trunk_tip, title, files))
        pull = await self._scratch.pull(title, head, plan.config.trunk)

        async def unlabelled() -> _Run:
            # The config may exempt this PR, or have a rule that labels it.
            is_needed = needs_label(await self._read(pull), rules, self._bot)
            missing = "failure" if rules.mode == "require" else "neutral"
            return await self._check(pull, GATE_CHECK, missing if is_needed else "success")

        async def labelled() -> _Run:
            if plan.label not in (await self._read(pull)).label_names:
                raise NotYet(f"#{pull.number} did not get its label. {await self._said(pull)}")
            return await self._check(pull, GATE_CHECK, "success")

        before = await self._waiter.until(unlabelled)
        await self._scratch.comment(pull.number, f"@{self._bot.slug} label {quote(plan.label)}")
        after = await self._waiter.until(labelled)
        return f"#{pull.number} had {before}. After the `label` command it has {after}."

    async def _clean_pick(self) -> str:
        if not (reply := await self._merge_and_pick(self._fix)).startswith(_PICKED):
            raise Failed(_quoted(self._fix, reply))

        async def opened() -> Pull:
            if picks := await self._picks_of(self._fix):
                return picks[0]
            raise NotYet(f"The bot says that it picked #{self._fix.number}, but there is no PR.")

        async def has_the_fix() -> None:
            name, path = self._plan.repo.full_name, f"{self._clean_file}?ref={pick.head.sha}"
            if await read_file(self._github, name, path) != _FIXED.encode():
                raise NotYet(f"#{pick.number} does not have the fix in {self._clean_file}.")

        self._pick = pick = await self._waiter.until(opened)
        await self._waiter.until(has_the_fix)
        await self._waiter.until(lambda: self._check(pick, FIDELITY_CHECK, "success"))
        return f"#{pick.number} has the change of #{self._fix.number}, and passes its check."

    async def _conflict(self) -> str:
        pull = await self._propose("conflict", "Self-test: a conflict", self._contested_file)
        reply = await self._merge_and_pick(pull)
        if not (reply.startswith(_NOT_PICKED) and self._contested_file in reply):
            raise Failed(_quoted(pull, reply))
        if picks := await self._picks_of(pull):
            raise Failed(f"#{pull.number} conflicts, but the bot opened #{picks[0].number}.")
        return f"#{pull.number} was not picked, and the reply names the file that conflicts."

    async def _tracker_entry(self) -> str:
        async def entered() -> None:
            entries = await self._comments(self._tracker, entry_subject(self._pick.number))
            if not any(self._fix.html_url in e and self._pick.html_url in e for e in entries):
                raise NotYet(f"#{self._tracker} has no entry for #{self._pick.number}.")

        await self._waiter.until(entered)
        return f"#{self._tracker} links #{self._fix.number} and #{self._pick.number}."

    async def _propose(self, name: str, title: str, file: str) -> Pull:
        """A labelled PR to the source branch."""
        scratch, head = self._scratch, f"{self._plan.name}-{name}"
        await scratch.branch(head, await scratch.commit(self._start, title, {file: _FIXED}))
        pull = await scratch.pull(title, head, self._plan.branches.source)
        await self._waiter.until(lambda: add_labels(self._github, pull.number, [self._plan.label]))
        return pull

    async def _merge_and_pick(self, pull: Pull) -> str:
        """Gives the bot's answer."""

        async def merge() -> None:
            if not (await self._read(pull)).merged_at:
                how = {"merge_method": self._plan.merge_method, "sha": pull.head.sha}
                await self._github.send("PUT", "pulls/{n}/merge", how, n=pull.number)

        await self._waiter.until(merge)
        self._unanswered = pull
        await self._scratch.comment(pull.number, f"@{self._bot.slug} {self._pick_command()}")
        reply = await self._waiter.until(lambda: self._outcome(pull))
        self._unanswered = None
        return reply

    def _pick_command(self) -> str:
        """A request that a release's first phase accepts."""
        config = self._plan.config
        phase, categories = next(iter(config.releases.phases.values())), config.picks.categories
        accepted = [each for each in categories if each in (phase.categories or categories)]
        request = Request(
            self._plan.user,
            category=(accepted or categories)[0],
            fixes=f"#{self._tracker}" if phase.require_fixes else "",
            exception=not (phase.accepts and accepted),
        )
        return pick_command(request, self._plan.branches.target)

    async def _outcome(self, pull: Pull) -> str:
        for reply in await self._comments(pull.number, "reply:"):
            if reply.startswith((_PICKED, _NOT_PICKED, _GAVE_UP)):
                return reply
        raise NotYet(f"The pick of #{pull.number} has no outcome. {await self._said(pull)}")

    async def _said(self, pull: Pull) -> str:
        replies = await self._comments(pull.number, "reply:")
        return _quoted(pull, replies[-1]) if replies else f"No reply came on {pull.html_url}"

    async def _comments(self, number: int, subject: str) -> list[str]:
        """The bot's, whose marker's subject starts so."""
        comments = await self._github.all("issues/{n}/comments", Comment, n=number)
        own = [comment.body or "" for comment in comments if self._bot.is_me(comment.user)]
        return [body for body in own if (m := markers.read(body)) and m.subject.startswith(subject)]

    async def _picks_of(self, source: Pull) -> list[Pull]:
        """With auto-merge, one may be merged by now."""
        target = self._plan.branches.target
        pulls = await self._github.all("pulls{?base,state}", Pull, base=target, state="all")
        return [pull for pull in pulls if pull_address(pull) == (source.number, target)]

    async def _read(self, pull: Pull) -> Pull:
        return await self._github.get("pulls/{n}", Pull, n=pull.number)

    async def _check(self, pull: Pull, name: str, wanted: str | None = None) -> _Run:
        path = "commits/{sha}/check-runs{?check_name}"
        runs = await self._github.all(
            path, _Run, within="check_runs", sha=pull.head.sha, check_name=name
        )
        if not runs:
            raise NotYet(f"No check `{name}` came on {pull.html_url}")
        newest = max(runs, key=lambda run: run.id)
        if wanted not in (None, newest.conclusion):
            raise NotYet(f"`{name}` on {pull.html_url} is {newest}, and should be {wanted}.")
        return newest


def _quoted(pull: Pull, reply: str) -> str:
    text = reply.partition("<!--")[0].replace("```", "").replace("**", "").strip()
    return f"The bot's reply on {pull.html_url}: {text[:_QUOTED_CHARACTERS]}"
