"""A plan in words for a terminal. People's text goes through `one_line`."""

import shlex
from collections.abc import Iterable
from typing import assert_never

from bot.domain.releases import branch_guess, newest_first
from bot.engine.results import (
    Altered,
    BuildsOn,
    Conflict,
    Mismatch,
    NotInChange,
    Solution,
)
from bot.git.commit import Commit
from bot.git.diff import readable
from bot.history.branch import Present
from bot.history.landing import Ambiguous, NotLanded
from bot.history.sources import BadCommit, NoLanding, NoSuchBranch, Reverted
from bot.markdown import one_line, plural

_LISTED = 30
_DECLINED = {
    "no such branch": "--reuse names no other release branch.",
    "no pick there": "--reuse does not help: that branch has no pick of this change.",
    "pick conflicts": "--reuse does not help: that branch's pick conflicts here too.",
    "does not fit": "--adapt does not resolve every conflict.",
}
_BAD_COMMITS = {
    "malformed": "is not a commit id",
    "ambiguous": "is the start of several commits' ids. Give more of it",
    "unreachable": "is not on the trunk or a release branch, and only what has landed is picked",
    "unreviewed": "is not on the trunk, and no merged PR put it on a release branch",
    "unrelated": "is not what this PR landed as",
}


def name(commit: Commit) -> str:
    return f"{commit.id[:12]} {one_line(commit.subject)}"


def listed(paths: Iterable[str]) -> str:
    rows = [f"  {one_line(readable(path))}" for path in paths]
    more = [f"  and {len(rows) - _LISTED:,} more"] if rows[_LISTED:] else []
    return "\n".join([*rows[:_LISTED], *more])


def present(plan: Present, target: str) -> str:
    if plan.never_had:
        paths = listed(plan.never_had)
        return f"Nothing to pick: {target} has never had the lines that this removes from:\n{paths}"
    if plan.reason == "cancels out":
        return "Nothing to pick: these changes cancel each other out."
    if plan.reason == "all left out":
        return "Nothing to pick: --without leaves out every file."
    where = f"\n  {name(plan.commit)}" if plan.commit else ""
    return f"Nothing to pick: {target} already has this change.{where}"


def refusal(plan: NoLanding | NoSuchBranch | NotInChange | BuildsOn, *, has_token: bool) -> str:
    assert not isinstance(plan, BuildsOn)
    match plan:
        case Reverted():
            return "\n".join(
                [
                    f"not picked: {name(plan.source)} was reverted on {plan.branch}, by:",
                    *(f"  {name(each)}" for each in plan.status.reverts[-5:]),
                    "The release still has it. Check whether to remove it there too."
                    if plan.is_on_target
                    else "If the release needs it anyway, add --allow-reverted",
                ]
            )
        case NotLanded():
            ask = "" if has_token else ", or set GH_TOKEN so that GitHub can be asked"
            return (
                f"not picked: #{plan.number} is not on the trunk. If it is, add --commit SHA{ask}"
            )
        case Ambiguous():
            return "\n".join(
                [
                    f"not picked: it is not certain what #{plan.number} landed as ({plan.reason}).",
                    "If one of these is right, give it to --commit, or to --with:",
                    *(f"  {name(each)}" for each in plan.candidates[:10]),
                ]
            )
        case BadCommit():
            return f"not picked: {one_line(plan.text)} {_BAD_COMMITS[plan.reason]}"
        case NoSuchBranch():
            guess = branch_guess(plan.name, newest_first(plan.branches))
            return f"there is no branch {plan.name!r}." + (guess and f" Did you mean {guess}?")
        case NotInChange():
            unknown = ", ".join(map(repr, plan.paths))
            return f"--without {unknown} names no changed file. They are:\n{listed(plan.changed)}"
    assert_never(plan)


def differences(altered: Altered | None, mismatch: Mismatch | None) -> list[str]:
    rows = []
    if altered and altered.reused:
        rows.append(f"It reuses the pick on {altered.reused.branch}:")
        rows += [f"  {name(each)}" for each in altered.reused.commits]
    if altered and altered.adapted:
        rows.append("It is adapted to this branch, so it needs a review of its own.")
    if altered and altered.left_out:
        rows += ["It leaves out:", listed(altered.left_out)]
    if mismatch:
        paths = sorted({*mismatch.missing, *mismatch.extra})
        rows += ["The pick differs from its source, in:", listed(paths)]
    return rows


def about_conflict(plan: Conflict, command: list[str]) -> list[str]:
    """`command` is the one that was run, less its solution."""
    rows = [_DECLINED[plan.declined]] if plan.declined else []
    for side, commits in (("the trunk", plan.on_trunk), ("this branch", plan.on_target)):
        if commits:
            rows += [f"On {side}, those lines were changed by:"]
            rows += [f"  {name(each)}" for each in commits[:5]]
    if plan.solutions:
        rows.append(
            "These apply without a conflict. To take one, run `pickwick pick --abort`, then:"
        )
    for each in plan.solutions:
        size = f"{plural(each.files, 'file')}, +{each.additions} -{each.deletions}"
        rows.append(f"  {one_line(shlex.join([*command, *_options(each)]))}  # {size}")
    return rows


def _options(solution: Solution) -> list[str]:
    if solution.prerequisites:
        return ["--with", *(each.commit.id[:12] for each in solution.prerequisites)]
    if solution.altered and solution.altered.reused:
        return ["--reuse", solution.altered.reused.branch]
    return ["--adapt"]


def unresolved(paths: Iterable[str], commit: str) -> str:
    return "\n".join(
        [
            f"Conflict: {commit} does not apply in:",
            listed(paths),
            "Edit these files, and mark each with `git add` or `git rm`. Then run:",
            "  pickwick pick --continue",
        ]
    )
