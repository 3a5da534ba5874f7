"""Moving a ref: what may refuse it, and everything that follows from it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import ZERO
from bot.sandbox.shapes import commits as shapes

if TYPE_CHECKING:
    from bot.sandbox.model.accounts import Token
    from bot.sandbox.model.issues import Issue
    from bot.sandbox.model.pulls import Pull
    from bot.sandbox.model.repo import Repo

VIOLATIONS = {
    "creation": "Cannot create ref due to creations being restricted.",
    "update": "Cannot update this protected ref.",
    "deletion": "Cannot delete this branch",
    "required_signatures": "Commits must have verified signatures.",
}
NEARBY_COMMITS = 3
WORKFLOWS = ".github/workflows"
BAD_REF = re.compile(r"[\x00-\x20~^:?*\[\\\x7f]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$")


@dataclass(frozen=True)
class Rule:
    pattern: str
    violation: str
    kind: str
    bypass: set[str]


def usable_name(repo: Repo, ref: str) -> bool:
    """Git's rules for names, and no clash between a ref and a folder of refs."""
    if ref in repo.store.refs:
        return True
    if not ref.startswith("refs/") or ref.count("/") < 2 or BAD_REF.search(ref):
        return False
    folders = (ref[: match.start()] for match in re.finditer("/", ref))
    if any(folder in repo.store.refs for folder in folders):
        return False
    return not any(other.startswith(f"{ref}/") for other in repo.store.refs)


def _added(repo: Repo, ref: str, sha: str) -> list[str]:
    """The commits that a move adds to a branch. A new one continues another branch."""
    if sha == ZERO or not ref.startswith("refs/heads/"):
        return []
    if ref in repo.store.refs:
        return repo.history.between(repo.store.refs[ref], sha)
    tips = {tip for name, tip in repo.store.refs.items() if name.startswith("refs/heads/")}
    start = sha
    for _ in range(NEARBY_COMMITS):
        if start in tips:
            return repo.history.between(start, sha)
        start = next(iter(repo.history.parents(start)), start)
    return repo.history.between(repo.tip(repo.default_branch), sha)


def violations(repo: Repo, ref: str, sha: str, by: str) -> list[str]:
    """What the repository's rulesets have against this move."""
    rules = [
        r for r in repo.rules if fnmatchcase(ref, f"refs/heads/{r.pattern}") and by not in r.bypass
    ]
    broken = {"deletion" if sha == ZERO else "update" if ref in repo.store.refs else "creation"}
    if rules and sha != ZERO and sha not in repo.verified and _added(repo, ref, sha):
        broken.add("required_signatures")
    return [rule.violation for rule in rules if rule.kind in broken]


def forbidden_workflow(repo: Repo, ref: str, sha: str, token: Token) -> str | None:
    """A workflow file that this move writes without the permission.

    A new branch is compared with the default one, so an old release branch's files count.
    """
    before = repo.store.refs.get(ref) or repo.tip(repo.default_branch)
    if not token.installation or "workflows" in token.permissions or sha == ZERO or not before:
        return None
    old, new = (trees.find(repo.store, repo.store.peel(tip), WORKFLOWS) for tip in (before, sha))
    changed = trees.changes(repo.store, old and old[1], new and new[1], f"{WORKFLOWS}/")
    return next((path for path, _, now in changed if now), None)


def closed_by(repo: Repo, text: str) -> list[Issue]:
    """The issues and pull requests that the text names after a closing keyword."""
    link = rf"https?://\S+/{re.escape(repo.full_name)}/(?:issues|pull)/"
    keyword = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +"
    pattern = rf"{keyword}(?:(?:{re.escape(repo.full_name)})?#|{link})(\d+)\b"
    numbers = map(int, re.findall(pattern, text, re.IGNORECASE))
    return [repo.threads[number] for number in numbers if number in repo.threads]


def move(repo: Repo, ref: str, sha: str, by: str, merging: Pull | None = None) -> None:
    before = repo.store.refs.get(ref, ZERO)
    if before == sha:
        return
    if not usable_name(repo, ref):
        raise ValueError(f"{ref} cannot be a ref here")
    added = _added(repo, ref, sha)
    repo.store.set_ref(ref, sha)
    _, folder, name = ref.split("/", 2)
    if folder not in ("heads", "tags"):
        return
    if ZERO in (before, sha):
        fields = {"ref": name, "ref_type": "tag" if folder == "tags" else "branch"}
        fields["pusher_type"] = "user"
        extra = {"master_branch": repo.default_branch, "description": None} if sha != ZERO else {}
        repo.gh.emit(repo, "delete" if sha == ZERO else "create", by, lambda: fields | extra)
    repo.gh.emit(repo, "push", by, lambda: shapes.push(repo, ref, before, sha, added, by))
    if folder == "tags":
        return
    if sha != ZERO:
        repo.checks.request_suite(sha, name, by)
    for pull in repo.open_pulls:
        is_head = pull.head == name and not pull.fork
        if sha == ZERO and (is_head or pull.base == name):
            pull.close(by=by)
        elif is_head:
            pull.synchronize(sha, by)
        elif pull.base == name and pull is not merging and pull.head_sha in added:
            pull.mark_merged(before, sha, by)
    if name == repo.default_branch:
        for commit in added:
            for issue in closed_by(repo, repo.store.commit(commit).message):
                if issue is not merging:
                    issue.close(by=by, commit_id=commit)
