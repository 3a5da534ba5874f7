"""Users, Apps, installations and repositories."""

from base64 import urlsafe_b64encode
from functools import lru_cache
from urllib.parse import quote

from bot.sandbox.errors import Json
from bot.sandbox.model.accounts import App, Installation, User
from bot.sandbox.model.issues import IssueRepo
from bot.sandbox.model.site import Site
from bot.sandbox.times import iso

USER_LINKS = """followers following{/other_user} gists{/gist_id} starred{/owner}{/repo}
    subscriptions organizations=orgs repos events{/privacy} received_events"""
REPO_LINKS = """forks keys{/key_id} collaborators{/collaborator} teams hooks events assignees{/user}
    issue_events=issues/events{/number} branches{/branch} tags blobs=git/blobs{/sha} languages
    git_tags=git/tags{/sha} git_refs=git/refs{/sha} trees=git/trees{/sha} statuses=statuses/{sha}
    stargazers contributors subscribers subscription commits{/sha} git_commits=git/commits{/sha}
    comments{/number} issue_comment=issues/comments{/number} contents=contents/{+path} merges
    compare=compare/{base}...{head} archive={archive_format}{/ref} downloads issues{/number}
    pulls{/number} milestones{/number} notifications{?since,all,participating} labels{/name}
    releases{/id} deployments"""
COUNTS = ["size", "stargazers_count", "watchers_count", "watchers", "forks_count", "forks"]
FEATURES = ["has_issues", "has_projects", "has_downloads", "has_wiki"]


def node_id(kind: str, key: int | str) -> str:
    return f"{kind}_{urlsafe_b64encode(str(key).encode()).decode().rstrip('=')}"


def ids(kind: str, key: int) -> Json:
    return {"id": key, "node_id": node_id(kind, key)}


@lru_cache(256)
def links(url: str, table: str) -> dict[str, str]:
    """`NAME_url` fields from a table of `path` or `name=path` entries."""
    pairs = (entry.rpartition("=") for entry in table.split())
    return {f"{name or path.partition('{')[0]}_url": f"{url}/{path}" for name, _, path in pairs}


def user(gh: Site, login: str) -> Json:
    return _user(gh.user(login), gh.api_url, gh.web_url)


@lru_cache(256)
def _user(account: User, api_url: str, web_url: str) -> Json:
    url = f"{api_url}/users/{quote(account.login)}"
    page = f"apps/{account.login[:-5]}" if account.type == "Bot" else account.login
    return {
        "login": account.login,
        **ids(account.type[0], account.id),
        "avatar_url": f"{web_url}/avatars/u/{account.id}",
        "gravatar_id": "",
        "url": url,
        "html_url": f"{web_url}/{page}",
        **links(url, USER_LINKS),
        "type": account.type,
        "user_view_type": "public",
        "site_admin": False,
    }


def app(gh: Site, record: App) -> Json:
    own = record == gh.app
    return {
        **ids("A", record.id),
        "client_id": record.client_id,
        "slug": record.slug,
        "name": record.slug,
        "description": None,
        "owner": user(gh, "maintainer"),
        "external_url": f"{gh.web_url}/apps/{record.slug}",
        "html_url": f"{gh.web_url}/apps/{record.slug}",
        "created_at": iso(0),
        "updated_at": iso(0),
        "permissions": dict(gh.permissions) if own else {"checks": "write"},
        "events": sorted(gh.events) if own else [],
    }


def installation(gh: Site, record: Installation) -> Json:
    page = f"organizations/{record.owner}/settings/installations/{record.id}"
    return {
        "id": record.id,
        "account": user(gh, record.owner),
        "repository_selection": "selected",
        "access_tokens_url": f"{gh.api_url}/app/installations/{record.id}/access_tokens",
        "repositories_url": f"{gh.api_url}/installation/repositories",
        "html_url": f"{gh.web_url}/{page}",
        "app_id": gh.app.id,
        "client_id": gh.app.client_id,
        "app_slug": gh.app.slug,
        "target_id": gh.user(record.owner).id,
        "target_type": gh.user(record.owner).type,
        "permissions": dict(gh.permissions),
        "events": sorted(gh.events),
        "created_at": iso(record.created_at),
        "updated_at": iso(record.created_at),
        "single_file_name": None,
        "suspended_by": user(gh, "maintainer") if record.suspended_at else None,
        "suspended_at": iso(record.suspended_at),
    }


def repository_name(repo: IssueRepo) -> Json:
    names = {"name": repo.name, "full_name": repo.full_name}
    return {**ids("R", repo.id), **names, "private": repo.private}


def repository(repo: IssueRepo, fork_owner: str | None = None) -> Json:
    gh, owner = repo.gh, fork_owner or repo.owner
    name = f"{owner}/{repo.name}"
    url, html_url = f"{gh.api_url}/repos/{name}", f"{gh.web_url}/{name}"
    open_issues = repo.open_count
    return {
        **repository_name(repo),
        **(ids("R", repo.id * 10**7 + gh.user(owner).id) if fork_owner else {}),
        "full_name": name,
        "owner": user(gh, owner),
        "fork": bool(fork_owner),
        "url": url,
        "html_url": html_url,
        **links(url, REPO_LINKS),
        "git_url": f"git://127.0.0.1/{name}.git",
        "ssh_url": f"git@127.0.0.1:{name}.git",
        "clone_url": f"{html_url}.git",
        "svn_url": html_url,
        **dict.fromkeys(["created_at", "updated_at", "pushed_at"], iso(repo.created_at)),
        **dict.fromkeys(["description", "homepage", "language", "mirror_url", "license"]),
        **dict.fromkeys(COUNTS, 0),
        **dict.fromkeys(FEATURES, True),
        **dict.fromkeys(["has_pages", "has_discussions", "disabled", "is_template"], False),
        "archived": repo.archived,
        "open_issues": open_issues,
        "open_issues_count": open_issues,
        "allow_forking": True,
        "web_commit_signoff_required": False,
        "topics": [],
        "visibility": "private" if repo.private else "public",
        "default_branch": repo.default_branch,
    }


def envelope(repo: IssueRepo, installed: Installation, by: str, fields: Json) -> Json:
    """A webhook's own fields, with those that every repository event carries."""
    gh = repo.gh
    payload = {"repository": repository(repo), **fields, "sender": user(gh, by)}
    payload["installation"] = ids("MDIz", installed.id)
    if gh.user(repo.owner).type == "Organization":
        url = f"{gh.api_url}/orgs/{repo.owner}"
        table = "repos events hooks issues members{/member} public_members{/member}"
        owner = user(gh, repo.owner)
        shared = {key: owner[key] for key in ("login", "id", "node_id", "avatar_url")}
        payload["organization"] = {**shared, "url": url, **links(url, table), "description": None}
    return payload


def hook_config(gh: Site) -> Json:
    url = {"url": gh.webhook_url} if gh.webhook_url else {}
    return {"content_type": "json", "insecure_ssl": "0", "secret": "********", **url}


def ping(gh: Site) -> Json:
    hook = {"type": "App", "id": gh.app.id, "app_id": gh.app.id, "name": "web", "active": True}
    hook |= {"events": sorted(gh.events), "config": hook_config(gh)}
    hook |= {"created_at": iso(0), "updated_at": iso(0)}
    return {"zen": "Keep it logically awesome.", "hook_id": gh.app.id, "hook": hook}
