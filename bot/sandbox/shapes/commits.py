"""Commits, their files, and pushes."""

import re
from urllib.parse import quote

from bot.sandbox.errors import Json
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import ZERO, Signature
from bot.sandbox.model.git_repo import GitRepo, Push
from bot.sandbox.model.issues import IssueRepo
from bot.sandbox.shapes.accounts import node_id, repository, user
from bot.sandbox.times import iso

PUSHED_COMMITS = 2048


def _identity(who: Signature) -> Json:
    return {"name": who.name, "email": who.email}


def account(repo: GitRepo, who: Signature) -> Json | None:
    match = re.fullmatch(r"(?:\d+\+)?([\w\[\]-]+)@users\.noreply\.github\.com", who.email)
    return user(repo.gh, match[1]) if match else None


def _links(repo: GitRepo, sha: str, folder: str) -> Json:
    url = f"{repo.url}/{folder}/{sha}"
    return {"sha": sha, "url": url, "html_url": f"{repo.html_url}/commit/{sha}"}


def _details(repo: GitRepo, sha: str) -> Json:
    record, verified = repo.store.commit(sha), sha in repo.verified
    return {
        "author": _identity(record.author) | {"date": iso(record.author.time)},
        "committer": _identity(record.committer) | {"date": iso(record.committer.time)},
        "message": record.message,
        "tree": {"sha": record.tree, "url": f"{repo.url}/git/trees/{record.tree}"},
        "url": f"{repo.url}/git/commits/{sha}",
        "verification": {
            "verified": verified,
            "reason": "valid" if verified else "unsigned",
            "signature": None,
            "payload": None,
            "verified_at": iso(record.committer.time) if verified else None,
        },
    }


def _linked(repo: GitRepo, sha: str, folder: str) -> Json:
    parents = [_links(repo, parent, folder) for parent in repo.store.commit(sha).parents]
    return {**_links(repo, sha, folder), "node_id": node_id("C", sha), "parents": parents}


def git_commit(repo: GitRepo, sha: str) -> Json:
    return _linked(repo, sha, "git/commits") | _details(repo, sha)


def commit(repo: GitRepo, sha: str) -> Json:
    record = repo.store.commit(sha)
    return _linked(repo, sha, "commits") | {
        "commit": _details(repo, sha) | {"comment_count": 0},
        "comments_url": f"{repo.url}/commits/{sha}/comments",
        "author": account(repo, record.author),
        "committer": account(repo, record.committer),
    }


def pointer(repo: GitRepo, sha: str) -> Json:
    return {"sha": sha, "url": f"{repo.url}/commits/{sha}"}


def simple(repo: GitRepo, sha: str) -> Json:
    record = repo.store.commit(sha)
    return {
        "id": sha,
        "tree_id": record.tree,
        "message": record.message,
        "timestamp": record.committer.local_time,
        "author": _identity(record.author),
        "committer": _identity(record.committer),
    }


def file(repo: GitRepo, sha: str, diff: trees.FileDiff) -> Json:
    path, added, deleted = quote(diff.path, safe=""), diff.count("+"), diff.count("-")
    return {
        "sha": diff.sha,
        "filename": diff.path,
        "status": diff.status,
        "additions": added,
        "deletions": deleted,
        "changes": added + deleted,
        "blob_url": f"{repo.html_url}/blob/{sha}/{path}",
        "raw_url": f"{repo.html_url}/raw/{sha}/{path}",
        "contents_url": f"{repo.url}/contents/{path}?ref={sha}",
        **({"patch": diff.patch} if diff.patch else {}),
        **({"previous_filename": diff.old_path} if diff.status == "renamed" else {}),
    }


def _pushed(repo: GitRepo, sha: str) -> Json:
    paths: dict[str, list[str]] = {"added": [], "removed": [], "modified": []}
    before, after = trees.parent_tree(repo.store, sha), repo.store.commit(sha).tree
    for path, was, now in trees.changes(repo.store, before, after):
        paths["modified" if was and now else "added" if now else "removed"].append(path)
    return simple(repo, sha) | {"distinct": True, "url": f"{repo.html_url}/commit/{sha}", **paths}


def push(repo: IssueRepo, record: Push) -> Json:
    before, after, by = record.before, record.after, record.by
    tip = None if after == ZERO else repo.store.peel(after)
    commits = {sha: _pushed(repo, sha) for sha in record.added[-PUSHED_COMMITS:]}
    forced = tip and before != ZERO and not repo.history.contains(tip, repo.store.peel(before))
    # Only in this event are the repository's times numbers.
    times = {"created_at": int(repo.created_at), "pushed_at": int(repo.gh.now())}
    return {
        "ref": record.ref,
        "before": before,
        "after": after,
        "created": before == ZERO,
        "deleted": after == ZERO,
        "forced": bool(forced),
        "base_ref": None,
        "compare": f"{repo.html_url}/compare/{before[:12]}...{after[:12]}",
        "commits": list(commits.values()),
        "head_commit": tip and (commits.get(tip) or _pushed(repo, tip)),
        "pusher": {"name": by, "email": None if by.endswith("[bot]") else repo.gh.user(by).email},
        "repository": repository(repo) | times | {"master_branch": repo.default_branch},
    }
