"""Each REST operation that Pickwick calls, with the model that it reads the reply as."""

import re
from dataclasses import dataclass

from bot.admin.doctor.app import Profile
from bot.admin.doctor.repository import _Branch
from bot.admin.doctor.webhook import _Hook
from bot.ci.evidence import _Commit, _Comparison
from bot.ci.jobs import _Progress, _Run, _Status, _Workflow
from bot.cla.signatures import Blob, GitCommit
from bot.github import models
from bot.github.client import _page_shape as within
from bot.github.credentials import _Grant
from bot.github.reactions import Reaction
from bot.github.roles import _Permission
from bot.notes.draft import Release
from bot.runtime.configs import _Contents
from bot.runtime.redelivery import Delivery

_SEVERAL_PARTS = ("file", "ref")


@dataclass(frozen=True)
class Operation:
    method: str
    template: str
    model: object

    def __str__(self):
        return f"{self.method} {self.template}"

    def matches(self, exchange):
        def part(match):
            is_id = match[1] in ("issue", "pull", "comment", "release", "installation")
            return r"\d+" if is_id else ".+" if match[1] in _SEVERAL_PARTS else "[^/]+"

        pattern = re.sub(r"\{(\w+)\}", part, self.template)
        return exchange.method == self.method and re.fullmatch(pattern, exchange.path)


_MODELS = {
    "GET /app": Profile,
    "GET /app/installations": list[models.Installation],
    "POST /app/installations/{installation}/access_tokens": _Grant,
    "GET /app/hook/config": _Hook,
    "GET /app/hook/deliveries": list[Delivery],
    "GET /installation/repositories": within(models.Repository, "repositories"),
    "GET /users/{login}": models.User,
    "GET ": models.Repository,
    "GET installation": models.Installation,
    "GET branches": list[_Branch],
    "GET collaborators/{login}/permission": _Permission,
    "GET contents/{file}": _Contents | list[object],
    "GET labels": list[models.Label],
    "POST labels": object,
    "GET milestones": list[models.Milestone],
    "GET issues": list[models.Issue],
    "POST issues": models.Issue,
    "GET issues/{issue}": models.Issue,
    "PATCH issues/{issue}": models.Issue,
    "GET issues/{issue}/events": list[models.IssueEvent],
    "POST issues/{issue}/assignees": object,
    "POST issues/{issue}/labels": list[models.Label],
    "DELETE issues/{issue}/labels/{label}": None,
    "GET issues/{issue}/comments": list[models.Comment],
    "POST issues/{issue}/comments": models.Comment,
    "GET issues/comments/{comment}": models.Comment,
    "PATCH issues/comments/{comment}": models.Comment,
    "DELETE issues/comments/{comment}": None,
    "GET issues/comments/{comment}/reactions": list[Reaction],
    "POST issues/comments/{comment}/reactions": Reaction,
    "DELETE issues/comments/{comment}/reactions/{reaction}": None,
    "GET pulls": list[models.Pull],
    "POST pulls": models.Pull,
    "GET pulls/{pull}": models.Pull,
    "PATCH pulls/{pull}": models.Pull,
    "GET pulls/{pull}/files": list[models.ChangedFile],
    "GET pulls/{pull}/reviews": list[models.Review],
    "POST pulls/{pull}/requested_reviewers": object,
    "GET commits": list[_Commit],
    "GET commits/{sha}/pulls": list[models.Pull],
    "GET commits/{sha}/check-runs": within(_Run, "check_runs"),
    "GET commits/{sha}/check-suites": within(_Progress, "check_suites"),
    "GET commits/{sha}/status": within(_Status, "statuses"),
    "GET compare/{range}": _Comparison,
    "POST check-runs": models.Created,
    "GET actions/runs": within(_Workflow, "workflow_runs"),
    "GET actions/jobs/{job}/logs": None,
    "POST git/commits": models.GitObject,
    "GET git/blobs/{sha}": Blob,
    "GET git/commits/{sha}": GitCommit,
    "PATCH git/refs/{ref}": object,
    "POST git/trees": models.GitObject,
    "POST git/refs": object,
    "GET git/ref/{ref}": models.GitRef,
    "GET git/matching-refs/{ref}": list[models.GitRef],
    "DELETE git/refs/{ref}": None,
    "GET releases": list[Release],
    "POST releases": Release,
    "PATCH releases/{release}": Release,
}


def _operation(name, model):
    method, _, path = name.partition(" ")
    whole = path if path.startswith("/") else f"/repos/{{owner}}/{{repo}}/{path}".rstrip("/")
    return Operation(method, whole, model)


OPERATIONS = [_operation(name, model) for name, model in _MODELS.items()]
