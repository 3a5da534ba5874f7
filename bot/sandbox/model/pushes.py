"""What may refuse a push."""

import re
from fnmatch import fnmatchcase

from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import ZERO
from bot.sandbox.model.accounts import Token
from bot.sandbox.model.git_repo import GitRepo

WORKFLOWS = ".github/workflows"
# One of the many patterns that push protection knows.
PERSONAL_TOKEN = re.compile(rb"ghp_[A-Za-z0-9]{36}")


def violations(repo: GitRepo, ref: str, sha: str, by: str) -> list[str]:
    """What the repository's rulesets have against this move."""
    rules = [
        r for r in repo.rules if fnmatchcase(ref, f"refs/heads/{r.pattern}") and by not in r.bypass
    ]
    broken = {"deletion" if sha == ZERO else "update" if ref in repo.store.refs else "creation"}
    if rules and sha != ZERO and sha not in repo.verified and repo.added_by(ref, sha):
        broken.add("required_signatures")
    found = [rule.violation for rule in rules if rule.kind in broken]
    if repo.push_protection and any(_adds_secret(repo, each) for each in repo.added_by(ref, sha)):
        found.append("GITHUB PUSH PROTECTION\n    - Push cannot contain secrets")
    return found


def _adds_secret(repo: GitRepo, sha: str) -> bool:
    patch = repo.git("show", "--format=", sha).encode()
    return any(row.startswith(b"+") and PERSONAL_TOKEN.search(row) for row in patch.splitlines())


def forbidden_workflow(repo: GitRepo, ref: str, sha: str, token: Token) -> str | None:
    """A workflow file that this move writes without the permission.

    A new branch is compared with the default one, so an old release branch's files count.
    """
    before = repo.store.refs.get(ref) or repo.tip(repo.default_branch)
    if not token.installation or "workflows" in token.permissions or sha == ZERO or not before:
        return None
    old, new = (trees.find(repo.store, repo.store.peel(tip), WORKFLOWS) for tip in (before, sha))
    changed = trees.changes(repo.store, old and old[1], new and new[1], f"{WORKFLOWS}/")
    return next((path for path, _, now in changed if now), None)
