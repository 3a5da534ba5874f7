"""Commits, their files, and pushes."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import quote

from bot.sandbox.errors import Json
from bot.sandbox.gitstore import trees
from bot.sandbox.gitstore.objects import ZERO, Signature
from bot.sandbox.shapes.accounts import iso, node_id, repository, user

if TYPE_CHECKING:
    from bot.sandbox.model.repo import Repo

PUSHED_COMMITS = 2048


def _identity(who: Signature) -> Json:
    return {"name": who.name, "email": who.email}


def _account(repo: Repo, who: Signature) -> Json | None:
    match = re.fullmatch(r"(?:\d+\+)?([\w\[\]-]+)@users\.noreply\.github\.com", who.email)
    return user(repo.gh, match[1]) if match else None


def _links(repo: Repo, sha: str, folder: str) -> Json:
    url = f"{repo.url}/{folder}/{sha}"
    return {"sha": sha, "url": url, "html_url": f"{repo.html_url}/commit/{sha}"}


def _details(repo: Repo, sha: str) -> Json:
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


def _linked(repo: Repo, sha: str, folder: str) -> Json:
    parents = [_links(repo, parent, folder) for parent in repo.store.commit(sha).parents]
    return {**_links(repo, sha, folder), "node_id": node_id("C", sha), "parents": parents}


def git_commit(repo: Repo, sha: str) -> Json:
    return _linked(repo, sha, "git/commits") | _details(repo, sha)


def commit(repo: Repo, sha: str) -> Json:
    record = repo.store.commit(sha)
    return _linked(repo, sha, "commits") | {
        "commit": _details(repo, sha) | {"comment_count": 0},
        "comments_url": f"{repo.url}/commits/{sha}/comments",
        "author": _account(repo, record.author),
        "committer": _account(repo, record.committer),
    }


def pointer(repo: Repo, sha: str) -> Json:
    return {"sha": sha, "url": f"{repo.url}/commits/{sha}"}


def simple(repo: Repo, sha: str) -> Json:
    record = repo.store.commit(sha)
    return {
        "id": sha,
        "tree_id": record.tree,
        "message": record.message,
        "timestamp": record.committer.local_time,
        "author": _identity(record.author),
        "committer": _identity(record.committer),
    }


def file(repo: Repo, sha: str, diff: trees.FileDiff) -> Json:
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


def _pushed(repo: Repo, sha: str) -> Json:
    paths: dict[str, list[str]] = {"added": [], "removed": [], "modified": []}
    before, after = trees.parent_tree(repo.store, sha), repo.store.commit(sha).tree
    for path, was, now in trees.changes(repo.store, before, after):
        paths["modified" if was and now else "added" if now else "removed"].append(path)
    return simple(repo, sha) | {"distinct": True, "url": f"{repo.html_url}/commit/{sha}", **paths}


def push(repo: Repo, ref: str, before: str, after: str, added: list[str], by: str) -> Json:
    tip = None if after == ZERO else repo.store.peel(after)
    commits = {sha: _pushed(repo, sha) for sha in added[-PUSHED_COMMITS:]}
    forced = tip and before != ZERO and not repo.history.contains(tip, repo.store.peel(before))
    # Only in this event are the repository's times numbers.
    times = {"created_at": int(repo.created_at), "pushed_at": int(repo.gh.now())}
    return {
        "ref": ref,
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
