"""A feature's router: the events that it wants, and the jobs that it runs."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Concatenate, Generic, ParamSpec, Required, TypedDict, TypeVar, Unpack, overload

from bot.domain.tasks import Signature, Task
from bot.github.conversations import Conversation
from bot.github.events import Event
from bot.github.limits import Priority
from bot.github.models import Comment, Pull
from bot.jobs.model import Lane, NewJob, Spec
from bot.runtime.context import Context, RouteContext
from bot.store.refs import RepoRef

P = ParamSpec("P")
T = TypeVar("T")

# Runs before the webhook is answered, so it may read the database but never calls GitHub.
Route = Callable[[Event, RouteContext], Awaitable[Sequence[Task]]]
Handler = Callable[Concatenate[Context, P], Awaitable[None]]
FailureHook = Callable[Concatenate[Context, Exception, int, P], Awaitable[None]]


class _Options(TypedDict, total=False):
    key: Required[str]
    lane: Lane
    priority: Priority
    debounce: float
    ordered: bool
    silent: bool


@dataclass
class JobKind(Signature[P]):
    handler: Handler[P]
    key: str
    lane: Lane = Lane.QUICK
    priority: Priority = Priority.ROUTINE
    debounce: float = 0
    ordered: bool = False
    silent: bool = False
    failure_hook: FailureHook[P] | None = None

    def on_failure(self, hook: FailureHook[P]) -> None:
        """Take over the report of a final failure: `hook(ctx, error, job_id, **args)`."""
        self.failure_hook = hook


class Hooks(Generic[T]):
    """Functions that a job shows what it has read. Each gives the jobs that this calls for."""

    def __init__(self, parts: Iterable["Hooks[T]"]) -> None:
        self._hooks: list[Callable[[Context, T], Awaitable[Sequence[Task]]]] = [
            hook for part in parts for hook in part._hooks
        ]

    def __call__(self, hook: Callable[[Context, T], Awaitable[Sequence[Task]]]) -> None:
        self._hooks.append(hook)

    async def run(self, ctx: Context, subject: T) -> list[Task]:
        return [task for hook in self._hooks for task in await hook(ctx, subject)]


class Router:
    def __init__(self, *parts: "Router") -> None:
        # Put back the records that a thread's markers know and the database does not.
        self.on_restore: Hooks[Conversation] = Hooks(part.on_restore for part in parts)
        # Then, what is still to do on that thread.
        self.on_reconcile: Hooks[Conversation] = Hooks(part.on_reconcile for part in parts)
        # A sweep shows a page at a time of what has changed, and last the time that it began from.
        self.on_swept_pulls: Hooks[list[Pull]] = Hooks(part.on_swept_pulls for part in parts)
        self.on_swept_comments: Hooks[list[Comment]] = Hooks(p.on_swept_comments for p in parts)
        self.on_sweep: Hooks[float] = Hooks(part.on_sweep for part in parts)
        self.routes: dict[tuple[str, str], list[Route]] = {}
        self.kinds: dict[str, JobKind[...]] = {}
        for part in parts:
            self.kinds |= part.kinds
            for trigger, routes in part.routes.items():
                self.routes.setdefault(trigger, []).extend(routes)

    def on(self, event: str, *actions: str) -> Callable[[Route], Route]:
        def register(route: Route) -> Route:
            for action in actions or [""]:
                self.routes.setdefault((event, action), []).append(route)
            return route

        return register

    @overload
    def job(self, name: str, **options: Unpack[_Options]) -> Callable[[Handler[P]], JobKind[P]]: ...

    @overload
    def job(
        self, name: Signature[P], **options: Unpack[_Options]
    ) -> Callable[[Handler[P]], JobKind[P]]: ...

    def job(self, name: str | Signature[P], **options: Unpack[_Options]) -> object:
        """Declare `async def handler(ctx, *, …)`, whose arguments are JSON values.

        It may run any number of times. Jobs run one at a time per `key`, a format string over the
        arguments. With `debounce`, a job waits that long and serves all that came meanwhile. A
        final failure is reported in the job's reply, or else on the thread in its `number`
        argument, unless it is `silent`.
        """

        def register(handler: Handler[P]) -> JobKind[P]:
            kind = JobKind(name if isinstance(name, str) else name.name, handler, **options)
            self.kinds[kind.name] = kind
            return kind

        return register

    async def route(self, name: str, event: Event, ctx: RouteContext) -> list[Task]:
        routes = self.routes.get((name, event.action), [])
        return [task for route in routes for task in await route(event, ctx)]

    def jobs_for(self, tasks: Iterable[Task], repo: RepoRef, outsider: bool) -> list[NewJob]:
        jobs = []
        for task in tasks:
            kind = self.kinds[task.kind]
            spec = Spec(
                kind=kind.name,
                repo=task.repo or repo,
                args=task.args,
                reply_to=task.reply_to,
                outsider=outsider and kind.priority.for_outsider is not kind.priority,
                debounced=kind.debounce > 0,
                ordered=kind.ordered,
                backlog=task.backlog or kind.priority is Priority.COSMETIC,
            )
            delay = kind.debounce if task.delay is None else task.delay
            jobs.append(NewJob(spec, kind.key.format_map(task.args), kind.lane, delay))
        return jobs
