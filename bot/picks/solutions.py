"""A conflict in words: each solution as a line to copy, and the steps by hand."""

import shlex

from msgspec.structs import replace

from bot.commands.pick_line import pick_command
from bot.concurrency import each
from bot.domain.requests import Request
from bot.engine.results import Conflict, Prerequisite, Solution
from bot.github.models import Pull
from bot.picks.description import Wording, alteration_of
from bot.runtime.context import Context


def reuse_of(conflict: Conflict) -> Solution | None:
    return next((each for each in conflict.solutions if each.kind == "reuse"), None)


async def request_for(ctx: Context, conflict: Conflict, request: Request) -> Request:
    """For the best solution, or else for the conflict markers."""
    for best in conflict.solutions[:1]:
        return _solved(request, best, await _names(ctx, best))
    return replace(request, draft=True)


def _solved(request: Request, solution: Solution, names: list[str]) -> Request:
    reused = solution.altered.reused if solution.altered else None
    return replace(
        request,
        prerequisites=tuple(dict.fromkeys([*request.prerequisites, *names])),
        reuse=reused.branch if reused else "",
        adapt=solution.kind == "adapt",
        draft=False,
    )


async def offer(
    ctx: Context, solution: Solution, target: str, request: Request
) -> dict[str, object]:
    """What a message shows of one solution."""
    names = await _names(ctx, solution)
    return {
        "solution": solution,
        "alteration": alteration_of(solution.altered),
        "needed": list(zip(names, solution.prerequisites, strict=True)),
        "line": pick_command(_solved(request, solution, names), target),
    }


async def describe_conflict(
    ctx: Context, plan: Conflict, source: Pull, target: str, request: Request, users: list[str]
) -> str:
    return ctx.render(
        "picks/solutions:conflict",
        target=target,
        trunk=await ctx.trunk(),
        users=users,
        plan=plan,
        request=request,
        offers=[await offer(ctx, solution, target, request) for solution in plan.solutions],
        draft_line=pick_command(replace(request, draft=True, adapt=False, reuse=""), target),
        by_hand=None if source.is_open else await _by_hand(ctx, plan, source, target, request),
    )


async def _names(ctx: Context, solution: Solution) -> list[str]:
    return await each(_name(ctx, prerequisite) for prerequisite in solution.prerequisites)


async def _name(ctx: Context, prerequisite: Prerequisite) -> str:
    """The PR, if naming that gives the commit that was tested. A message's `(#12)` is a claim."""
    commit, number = prerequisite.commit, prerequisite.number
    pull = await ctx.github.find("pulls/{n}", Pull, n=number) if number else None
    if pull is None or pull.is_open:
        return commit.id[:12]
    merged_as_another = pull.base.ref == await ctx.trunk() and pull.merge_commit_sha != commit.id
    return commit.id[:12] if pull.merged_at and merged_as_another else f"#{number}"


async def _by_hand(
    ctx: Context, plan: Conflict, source: Pull, target: str, request: Request
) -> dict[str, str]:
    ids = [each.commit.id for each in plan.sources]
    mainline = ["-m", "1"] if any(each.commit.is_merge for each in plan.sources) else []
    rules = (await ctx.config_or_defaults()).picks
    branch = rules.branch_by_hand(source.number, target)
    title = Wording.of(rules, target, plan.sources, source).title
    options = [
        *(["-c", request.category] if request.category else []),
        *(["--fixes", request.fixes] if request.fixes else []),
        *(["--commit", request.commit] if request.commit else []),
        *(["--allow-reverted"] if request.allow_reverted else []),
        *(word for name in request.prerequisites for word in ("--with", name.removeprefix("#"))),
        *(word for path in request.without for word in ("--without", path)),
    ]
    steps = {
        "tool": [["pickwick", "pick", str(source.number), "--onto", target, *options]],
        "start": [
            ["git", "fetch", ctx.repo.clone_url, f"refs/heads/{target}", *ids],
            ["git", "switch", "-c", branch, "FETCH_HEAD"],
            ["git", "cherry-pick", "-x", *mainline, *ids],
        ],
        "resume": [["git", "add", "--update"], ["git", "cherry-pick", "--continue"]],
        "end": [
            ["git", "push", "--set-upstream", "origin", branch],
            [
                *("gh", "pr", "create", "--repo", ctx.repo.html_url, "--base", target),
                *("--title", title, "--body", f"Cherry-pick of #{source.number}"),
            ],
        ],
    }
    return {name: "\n".join(map(shlex.join, commands)) for name, commands in steps.items()}
