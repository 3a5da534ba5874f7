"""One command line being run: who asked, where, and how to answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec import Struct

from bot.commands.grammar import CommandLine
from bot.commands.replies import FIRST_PART, Part
from bot.config.model import Config
from bot.domain.tasks import Task
from bot.github.models import comment_order, seconds
from bot.github.roles import Rights
from bot.runtime.context import Context
from bot.store.refs import ReplyTarget


class CommandSource(Struct, frozen=True):
    """The comment, as its signed event gave it.

    It is not read again: by then someone else could have edited what this person is held to.
    """

    number: int
    # `comment:1`, `review:2` or `review-comment:3`.
    id: str
    # Who wrote or edited it.
    user: str
    on_pull: bool
    thread_author: str
    is_edit: bool = False
    created_at: str = ""
    is_merged: bool = False
    updated_at: str = ""
    # Its event was missed, and this other person has edited it: either could have typed a line.
    edited_by: str = ""

    @property
    def by_author(self) -> bool:
        return self.on_pull and self.user == self.thread_author

    @property
    def said_at(self) -> str:
        """Empty if unknown, as in the event of a review's edit."""
        return self.updated_at if self.is_edit else self.created_at

    def came_before(self, other: "CommandSource") -> bool:
        if not self.said_at or self.id == other.id:
            return False
        if self.is_edit or other.is_edit:
            # An id says nothing of when a comment was edited.
            return self.said_at < other.said_at
        mine, theirs = (comment_order(seconds(each.said_at), each.id) for each in (self, other))
        return mine < theirs

    @property
    def first_reply(self) -> ReplyTarget:
        """For what has to be said before any command has run."""
        return ReplyTarget(self.number, self.user, self.id, FIRST_PART)


@dataclass
class CommentResult:
    """What a comment's commands come to. It is stored in one step once all have run."""

    parts: dict[str, Part] = field(default_factory=dict)
    # Run once the parts are stored and before the tasks are queued.
    preparations: list[Callable[[], Awaitable[object]]] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    # Something was done or begun, as opposed to only refused or explained.
    accepted: bool = False


@dataclass(frozen=True)
class Caller:
    """A person who has asked for something, and the reply that they will get."""

    ctx: Context
    config: Config
    origin: CommandSource
    rights: Rights
    outcome: CommentResult

    @property
    def number(self) -> int:
        return self.origin.number

    @property
    def user(self) -> str:
        return self.origin.user

    def explain(self, message: str, /, **values: object) -> None:
        """Answer without having done anything: a refusal, a correction or help."""
        self.say(self.ctx.render(message, **values))

    def say(self, text: str) -> None:
        self._add(Part(text))

    def done(self, message: str, /, *, quiet: bool = False, **values: object) -> None:
        """Answer for work that is finished. If `quiet`, the reaction may be answer enough."""
        self.outcome.accepted = True
        can_react = not self.origin.id.startswith("review:")
        self._add(Part(self.ctx.render(message, **values), quiet=quiet and can_react))

    def reply_to(self, part: str) -> ReplyTarget:
        return ReplyTarget(self.number, self.user, self.origin.id, part)

    def later(self, task: Task, reply_to: ReplyTarget, message: str, /, **values: object) -> None:
        """Leave the answer to a job, which gives it with `answer(ctx, reply_to, …)`.

        The message, one paragraph, stands in if the job is slow.
        """
        self.outcome.accepted = True
        self.outcome.parts[reply_to.part] = Part(self.ctx.render(message, **values), pending=True)
        self.outcome.tasks.append(task.answering(reply_to))

    def before_jobs(self, step: Callable[[], Awaitable[object]]) -> None:
        """Put off a write that a running job could see, until the reply that it names exists."""
        self.outcome.preparations.append(step)

    def _add(self, part: Part) -> None:
        self.outcome.parts[f"line:{len(self.outcome.parts)}"] = part


@dataclass(frozen=True)
class CommandContext(Caller):
    line: CommandLine
    # The lines of this command that the same edit took out of the comment.
    replaced: list[CommandLine]
    # It has run before. Only what has lost its answer is still to do.
    is_repeat: bool = False
