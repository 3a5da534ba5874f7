"""The demo's script. People's acts are staged; all that the bot says comes from the server."""

import re
from collections.abc import Awaitable, Callable, Iterable
from itertools import filterfalse
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from bot.cli.stage import Stage
from bot.labels.gate import CHECK_NAME as GATE
from bot.picks.check import CHECK_NAME as FIDELITY
from bot.runtime.wiring import require_git
from bot.sandbox.model.comments import Comment
from bot.sandbox.model.issues import Issue
from bot.sandbox.model.pulls import Pull
from bot.sandbox.model.repo import Repo
from bot.sandbox.server import Sandbox

_FILES = {
    "runtime/loader.py": "def load(path):\n    return open(path)\n",
    "runtime/limits.py": "THREADS = 4\nTIMEOUT = 0\n",
    "README.md": "Widgets\n",
}
_COLOURS = {"success": "green", "neutral": "yellow", "failure": "red"}


class Audience:
    def __init__(self, stage: Stage, repo: Repo, console: Console) -> None:
        self.stage = stage
        self.repo = repo
        self.tracker = _cut_release(repo)
        self.console = console
        self.scenes = 0

    def scene(self, title: str) -> None:
        self.scenes += 1
        self.console.print()
        self.console.rule(Text(f"{self.scenes}. {title}", "bold"), align="left")

    async def comment(self, thread: Issue, text: str, by: str) -> None:
        earlier = len(thread.bot_comments)
        comment = thread.comment(text, by=by)
        await self.stage.settle()
        reacted = f"  (reaction: {', '.join(comment.reactions)})" if comment.reactions else ""
        self.console.print(
            Text.assemble((f"{by} on #{thread.number}: ", "cyan"), text, (reacted, "dim"))
        )
        self.show_comments(thread, thread.bot_comments[earlier:])

    def show_comments(self, thread: Issue, comments: Iterable[Comment]) -> None:
        for comment in comments:
            self.show(comment.body, f"{comment.author} on #{thread.number} {thread.title}")

    def show(self, body: str, title: str) -> None:
        # As GitHub does: fold the details, shorten links, and break lines where they were typed.
        text = re.sub(r"(?s)<details>\s*<summary>(.*?)</summary>.*?</details>", r"► \1", body)
        text = re.sub(r"(?<!\()http://\S+/(?:pull|issues)/(\d+)\b(?![/#])", r"#\1", text)
        text = re.sub(r"(?m)(?<=[^`|\n])\n(?=[^\n`|])", "  \n", text)
        panel = Panel(Markdown(text), title=Text(title), title_align="left")
        self.console.print(panel)

    def check(self, pull: Pull, name: str, expected: str) -> None:
        run = self.repo.check(pull.head_sha, name)
        if run is None or run.conclusion != expected:
            raise RuntimeError(f"{name} on #{pull.number} should be {expected}")
        verdict = (f"{expected} ({run.title})", _COLOURS[expected])
        self.console.print(Text.assemble(f"Check '{name}' on #{pull.number}: ", verdict))


async def play(*acts: Callable[[Audience], Awaitable[None]], console: Console) -> None:
    """With no acts, it plays them all."""
    await require_git()
    with TemporaryDirectory(prefix="pickwick-demo-") as folder:
        async with Sandbox(Path(folder, "github")) as github:
            repo = github.create_repo("acme/widgets", _FILES)
            stage = Stage(github, Path(folder, "data"))
            await stage.start({"BOT_MENTIONS": "bot"})
            try:
                audience = Audience(stage, repo, console)
                for act in acts or (_label_and_pick, conflict, _adapt, _release):
                    await act(audience)
            finally:
                await stage.stop()


def _cut_release(repo: Repo) -> Issue:
    for topic in ("build", "docs", "runtime"):
        repo.add_label(f"release notes: {topic}")
    repo.tag("v0.9.0", "main")
    guide = {"docs/start.md": "Start here.\n"}
    repo.open_pull("Add a quick-start guide", files=guide, labels=["release notes: docs"]).merge()
    repo.branch("release/1.0")
    return repo.open_issue("[v1.0.0] Release Tracker", by="maintainer", labels=["release tracker"])


async def _label_and_pick(audience: Audience) -> None:
    repo, tracker = audience.repo, audience.tracker
    audience.scene("A PR opens without a label")
    pull = repo.open_pull("Fix a typo in the runtime's log", files={"runtime/log.py": "OK = 1\n"})
    await audience.stage.settle()
    audience.show_comments(pull, pull.bot_comments)
    audience.check(pull, GATE, "failure")

    audience.scene("Its author sets one")
    await audience.comment(pull, '@bot label "release notes: none"', "author")
    audience.console.print(
        f"Labels: {pull.labels}. The bot's comments: {len(pull.bot_comments)}.", markup=False
    )
    audience.check(pull, GATE, "success")

    audience.scene("It is merged, and the release needs it")
    pull.merge()
    await audience.comment(
        pull, "@bot cherry-pick --onto release/1.0 -c fixnewfeature", "maintainer"
    )
    audience.show_comments(tracker, filter(_is_entry, tracker.bot_comments))
    (pick,) = repo.open_pulls
    audience.show(pick.body or "", f"#{pick.number} {pick.title}")
    audience.check(pick, FIDELITY, "success")
    pick.merge()


async def conflict(audience: Audience) -> None:
    repo = audience.repo
    audience.scene("A fix conflicts, because it builds on a change that is not in the release")
    for title, call in (
        ("Load models as bytes", 'open(path, "rb")'),
        ("Close model files", "read(path)"),
    ):
        files = {"runtime/loader.py": f"def load(path):\n    return {call}\n"}
        fix = repo.open_pull(title, files=files, labels=["release notes: runtime"])
        fix.merge()
    await audience.comment(
        fix, '@bot cherry-pick --onto release/1.0 -c critical --fixes "a leak"', "maintainer"
    )

    audience.scene("The maintainer copies the bot's line")
    (offered,) = re.findall(r"(?m)^@bot .*--with.*$", fix.bot_comments[-1].body)
    await audience.comment(fix, offered, "maintainer")
    (pick,) = repo.open_pulls
    audience.check(pick, FIDELITY, "success")
    pick.merge("rebase")


async def _adapt(audience: Audience) -> None:
    repo = audience.repo
    audience.scene("A fix conflicts only because the line next to it differs")
    for title, timeout in (("Use more threads", 0), ("Stop waiting for ever", 30)):
        files = {"runtime/limits.py": f"THREADS = 16\nTIMEOUT = {timeout}\n"}
        fix = repo.open_pull(title, files=files, labels=["release notes: runtime"])
        fix.merge()
    line = '@bot cherry-pick --onto release/1.0 -c critical --fixes "a hang"'
    await audience.comment(fix, line, "maintainer")

    audience.scene("The maintainer has it adapted, and reviews the result")
    (offered,) = re.findall(r"(?m)^@bot .*--adapt.*$", fix.bot_comments[-1].body)
    await audience.comment(fix, offered, "maintainer")
    (pick,) = repo.open_pulls
    audience.show(pick.body or "", f"#{pick.number} {pick.title}")
    audience.check(pick, FIDELITY, "neutral")
    pick.merge()


async def _release(audience: Audience) -> None:
    tracker = audience.tracker
    audience.scene("The tracker's board has kept up by itself")
    pending = audience.repo.open_pull("Pin the compiler", labels=["release notes: build"])
    pending.comment("@bot cherry-pick --onto release/1.0 -c release")
    await audience.stage.settle()
    audience.show_comments(tracker, filterfalse(_is_entry, tracker.bot_comments))

    audience.scene("The release notes")
    await audience.comment(tracker, "@bot notes", "maintainer")


def _is_entry(comment: Comment) -> bool:
    return comment.body.startswith("Link to landed")
