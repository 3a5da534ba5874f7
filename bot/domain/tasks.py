"""Jobs to enqueue, and the signatures of those that one feature enqueues for another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, ParamSpec, Self

from bot.store.refs import ReplyTarget, RepoRef

P = ParamSpec("P")


@dataclass(frozen=True, slots=True)
class Task:
    """Made by `Signature.task`. Kinds and arguments are stored: a later release must run them."""

    kind: str
    args: dict[str, Any]
    delay: float | None = None
    reply_to: ReplyTarget | None = None
    # Where it is not the repository of the event or job that asks.
    repo: RepoRef | None = None
    backlog: bool = False

    def after(self, seconds: float) -> Self:
        return replace(self, delay=seconds)

    def answering(self, reply_to: ReplyTarget) -> Self:
        """If the job is held up or fails, this reply says so."""
        return replace(self, reply_to=reply_to)

    def within(self, repo: RepoRef) -> Self:
        return replace(self, repo=repo)

    def as_backlog(self, when: bool = True) -> Self:
        """For work that nobody waits for. It gives way to the rest, for workers and for calls."""
        return replace(self, backlog=when)


@dataclass
class Signature(Generic[P]):
    """A job's name and arguments. mypy holds both its callers and its handler to them."""

    name: str

    def task(self, *args: P.args, **kwargs: P.kwargs) -> Task:
        return Task(self.name, dict(kwargs))


def _job(name: str) -> Callable[[Callable[P, None]], Signature[P]]:
    return lambda _: Signature(name)


@_job("board.refresh")
def update_board(*, branch: str, reread: Sequence[Literal["pulls", "comments"]] = ()) -> None: ...


@_job("board.find")
def find_boards(*, version: str, reread: Sequence[Literal["pulls", "comments"]] = ()) -> None: ...


@_job("release.sweep")
def sweep_releases() -> None: ...


@_job("board.freeze")
def freeze_board(*, branch: str, number: int, is_news: bool = False) -> None: ...


@_job("tracker.follow")
def open_next_tracker(*, branch: str) -> None: ...


@_job("pick.run")
def run_pick(
    *, source: int, target: str, pull: int | None = None, then: Sequence[int] = ()
) -> None: ...


@_job("pick.retry")
def retry_pick(*, source: int, target: str, pushed: str = "", since: str = "") -> None: ...


@_job("release.review")
def review_release(*, branch: str = "", number: int = 0) -> None: ...


@_job("approval.check")
def check_approval(*, sha: str, number: int, rerun: bool = False) -> None: ...


@_job("pick.label")
def apply_request_label(*, number: int, label: str, user: str) -> None: ...


@_job("thread.reconcile")
def reconcile_thread(*, number: int) -> None: ...


@_job("thread.resume")
def resume_threads() -> None: ...


@_job("reply.check")
def show_unposted(*, number: int) -> None: ...


@_job("sweep.all")
def sweep_all() -> None: ...


@_job("sweep.repository")
def sweep_repository() -> None: ...


@_job("gate.sweep")
def sweep_gate() -> None: ...


@_job("decision.sweep")
def sweep_decisions() -> None: ...


@_job("cla.sweep")
def sweep_cla(*, signer: int = 0, everything: bool = False) -> None: ...


@_job("labels.inherit")
def inherit_labels(*, number: int) -> None: ...


@_job("fidelity.sweep")
def sweep_fidelity() -> None: ...


@_job("deliveries.catch_up")
def catch_up() -> None: ...


@_job("audit.reverts")
def sweep_reverts(*, reverts: list[str]) -> None: ...


@_job("audit.notice")
def announce_reverts(*, branch: str, reverts: list[str]) -> None: ...


@_job("fidelity.released")
def check_releases(*, keys: Sequence[str]) -> None: ...


# For a repository that is new to the database, or whose rules have changed.
FULL_CHECKS = (
    resume_threads.task(),
    sweep_gate.task(),
    sweep_cla.task(),
    sweep_decisions.task(),
    sweep_fidelity.task(),
    sweep_releases.task(),
    sweep_reverts.task(reverts=[]),
)
