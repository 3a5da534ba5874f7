"""Jobs to enqueue."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from bot.store.refs import ReplyTarget, RepoRef


@dataclass(frozen=True, slots=True)
class Task:
    """Kinds and their arguments are a stored format: a later release must still run them."""

    kind: str
    args: dict[str, Any] = field(default_factory=dict)
    delay: float | None = None
    slot: ReplyTarget | None = None
    # Where it is not the repository of the event or job that asks.
    repo: RepoRef | None = None

    def after(self, seconds: float) -> Self:
        return replace(self, delay=seconds)

    def answering(self, slot: ReplyTarget) -> Self:
        """If the job is held up or fails, this reply says so."""
        return replace(self, slot=slot)

    def within(self, repo: RepoRef) -> Self:
        return replace(self, repo=repo)
