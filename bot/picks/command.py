"""`cherry-pick`: check what was asked and by whom, and hand each target to a job."""

from functools import partial

import msgspec

from bot.commands.call import Call
from bot.commands.grammar import Command, Option
from bot.commands.words import branch_typed
from bot.config.model import Config
from bot.picks import options
from bot.picks.asks import EARLY_CANCELS, store_ask
from bot.picks.cancel import withdraw
from bot.picks.dry_run import dry_run
from bot.picks.options import CATEGORY, COMMIT, DRAFT, DRY_RUN, EXCEPTION, FIXES, ONTO, WITH
from bot.picks.run import run
from bot.spelling import nearest
from bot.store.picks import PICKS, Ask, Request

MOST_TARGETS = 20
MOST_PREREQUISITES = 20


async def _cherry_pick(call: Call) -> None:
    trusted = call.rights.at_least(call.config.picks.role)
    if refusal := _refusal(call, trusted):
        return call.explain(f"picks/refusals:{refusal}", call=call)
    typed = list(dict.fromkeys(map(branch_typed, call.line.many(ONTO))))
    if len(typed) + len(call.outcome.tasks) > MOST_TARGETS:
        return call.explain("picks/refusals:too_many", most=MOST_TARGETS, what="targets")
    if len(call.line.many(WITH)) > MOST_PREREQUISITES:
        return call.explain(
            "picks/refusals:too_many", most=MOST_PREREQUISITES, what="prerequisites"
        )
    request, faults = _read(call, trusted)
    # The job finds out whether a branch exists, so a clean command needs no list of them.
    if typed and not faults and all(_is_plain_target(call, name) for name in typed):
        return await _accept(call, request, typed)
    branches = await _release_branches(call)
    by_folded_name = {name.casefold(): name for name in branches}
    found = {
        name: name if name in branches else by_folded_name.get(name.casefold()) for name in typed
    }
    if faults or not typed:
        return _correct(call, faults, found, branches)
    await _accept(call, request, list(dict.fromkeys(filter(None, found.values()))))
    if unknown := {name: None for name, branch in found.items() if branch is None}:
        _correct(call, {}, dict(unknown), branches)


def _refusal(call: Call, trusted: bool) -> str:
    line = call.line
    if not trusted and not (call.origin.by_author and call.config.picks.authors):
        return "not_allowed"
    if not trusted and any(map(line.has, (WITH, COMMIT, DRAFT))):
        return "plain_only"
    if line.has(EXCEPTION) and not call.rights.at_least("write"):
        return "no_exception"
    return ""


def _read(call: Call, trusted: bool) -> tuple[Request, dict[Option, str]]:
    """The request, and for each option that is wrong, what was typed."""
    line, picks = call.line, call.config.picks
    faults: dict[Option, str] = {}
    category = options.category_meant(line.one(CATEGORY), picks.categories)
    may_omit = not picks.require_category or line.has(DRY_RUN) or call.origin.is_label
    if not category and (line.has(CATEGORY) or not may_omit):
        faults[CATEGORY] = line.one(CATEGORY)
    commit = options.commit_typed(line.one(COMMIT))
    if line.has(COMMIT) and not commit:
        faults[COMMIT] = line.one(COMMIT)
    prerequisites = []
    for typed in line.many(WITH):
        if meant := options.prerequisite_typed(typed, call.ctx.repo.html_url):
            prerequisites.append(meant)
        else:
            faults[WITH] = typed
    if line.unbalanced:
        faults[FIXES] = line.one(FIXES)
    request = Request(
        user=call.user,
        category=category or "",
        fixes=line.one(FIXES),
        prerequisites=tuple(
            each for each in dict.fromkeys(prerequisites) if each != f"#{call.number}"
        ),
        commit=commit or "",
        draft=line.has(DRAFT),
        trusted=trusted,
        exception=line.has(EXCEPTION),
    )
    return request, faults


def _is_plain_target(call: Call, name: str) -> bool:
    is_tame = name == name.lower() and name.isprintable() and len(name) < 200
    return is_tame and _is_target(call, name)


def _is_target(call: Call, name: str) -> bool:
    return name != call.ctx.repo.default_branch and call.config.picks.is_release_branch(name)


async def _release_branches(call: Call) -> list[str]:
    async with call.ctx.git() as repo:
        names = await repo.branches()
    return options.newest_first([name for name in names if _is_target(call, name)])


def _correct(
    call: Call, faults: dict[Option, str], found: dict[str, str | None], branches: list[str]
) -> None:
    targets = [branch or options.branch_guess(name, branches) for name, branch in found.items()]
    changes = {ONTO: list(dict.fromkeys(filter(None, targets))) or branches[:1] or ["BRANCH"]}
    categories = call.config.picks.categories
    if CATEGORY in faults:
        changes[CATEGORY] = nearest(faults[CATEGORY], categories) or [categories[0]]
    changes |= {option: [] for option in (WITH, COMMIT) if option in faults}
    call.explain(
        "picks/refusals:correction",
        faults={option.flags[0]: typed for option, typed in faults.items()},
        unknown=[name for name, branch in found.items() if branch is None],
        no_target=not found,
        branches=branches,
        picks=call.config.picks,
        line=call.line.written(changes),
    )


async def _accept(call: Call, request: Request, targets: list[str]) -> None:
    cancels = await call.ctx.records.get(EARLY_CANCELS, call.number) or []
    for target in targets:
        if call.line.has(DRY_RUN):
            wish = msgspec.to_builtins(request)
            task = dry_run.task(source=call.number, target=target, request=wish)
            call.later(task, call.slot(f"dry-run:{target}"), "picks/replies:trying", target=target)
        elif any(cancel.withdraws(call.origin, target) for cancel in cancels):
            call.explain("picks/replies:cancelled_first", target=target)
        else:
            slot = call.slot(f"pick:{target}")
            task = run.task(source=call.number, target=target)
            call.later(task, slot, "picks/replies:picking", target=target)
            call.before_jobs(
                partial(store_ask, call.ctx, target, Ask(request, slot, call.ctx.now()))
            )
    if call.replaced and targets:
        await _withdraw_corrected(call)


async def _withdraw_corrected(call: Call) -> None:
    """An edit that changes a target means the new one instead, while the old one still waits."""
    earlier = {branch_typed(name).casefold() for line in call.replaced for name in line.many(ONTO)}
    for pick in await call.ctx.records.all(PICKS, prefix=f"{call.number}:"):
        slot = call.slot(f"pick:{pick.target}")
        is_dropped = pick.target.casefold() in earlier and slot.part not in call.outcome.parts
        is_only_ask = [ask.slot.reply for ask in pick.asks] == [slot.reply]
        if is_dropped and is_only_ask and pick.state == "waiting":
            withdraw(call, pick, slot)


def _who(config: Config) -> str:
    authors = "; a PR's author for a plain pick" if config.picks.authors else ""
    return f"{config.picks.role.capitalize()} access or more{authors}"


CHERRY_PICK = Command(
    "cherry-pick",
    "Open a PR with this PR's change on a release branch. On an open PR, it waits for the merge.",
    _cherry_pick,
    who=_who,
    where="pull",
    aliases=("backport",),
    options=options.OPTIONS,
)
