"""Queries: a commit's author and co-authors, with their accounts."""

import re
from typing import Any

from bot.sandbox.errors import Json
from bot.sandbox.gitstore.objects import Signature
from bot.sandbox.graph.schema import connection, define, resolves
from bot.sandbox.rest.routing import Request
from bot.sandbox.shapes.commits import account

define("""
extend type User { databaseId: Int }
type GitActor { email: String  user: User }
type GitActorConnection { nodes: [GitActor]  totalCount: Int!  pageInfo: PageInfo! }
extend type Commit { authors(first: Int, last: Int, after: String): GitActorConnection! }
""")


@resolves("Commit.authors")
def authors(commit: Json, _: Request, **paging: Any) -> Json:
    """The git author is always first."""
    repo = commit["repo"]
    record = repo.store.commit(commit["oid"])
    trailers = re.findall(r"(?im)^co-authored-by:(.*)<(.*)>", record.message)
    actors = []
    for who in (record.author, *(Signature(name, email, 0) for name, email in trailers)):
        found = account(repo, who)
        user = found and {"login": found["login"], "databaseId": found["id"]}
        actors.append({"email": who.email, "user": user})
    return connection(actors, **paging)
