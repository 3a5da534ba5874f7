"""Usage: python -m tests.conformance.second_opinion PYGITHUB/tests/ReplayData

Decodes GitHub's recorded replies with our models. Then sends each request to the sandbox, about
the sandbox's own things, and compares the status and the shape of any error.
"""

import asyncio
import itertools
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import msgspec

from bot.github.errors import RateLimited, error_for, graphql_error
from bot.sandbox.rest import routing
from bot.sandbox.server import Sandbox
from bot.sandbox.shapes.accounts import node_id
from tests.conformance import recordings
from tests.conformance.operations import OPERATIONS, Operation
from tests.sandbox.conftest import Client

GRAPHQL = Operation("POST", "/graphql", None)
OUR_MUTATIONS = ("enablePullRequestAutoMerge", "disablePullRequestAutoMerge")
# A recording has these or not by its age.
LATER_KEYS = {"documentation_url", "status"}
RATE_LIMIT_WORDS = ("rate limit", "abuse detection")


def operation_of(exchange):
    if exchange.path == "/graphql":
        return GRAPHQL if _mutation(exchange) else None
    return next((each for each in OPERATIONS if each.matches(exchange)), None)


def _mutation(exchange):
    return next((name for name in OUR_MUTATIONS if name in str(exchange.sent)), None)


def _message(body):
    return body.get("message", "") if isinstance(body, dict) else ""


def _has_graphql_errors(exchange):
    return exchange.path == "/graphql" and "errors" in (recordings.as_json(exchange.body) or ())


def _is_rate_limit(exchange):
    message = _message(recordings.as_json(exchange.body)).lower()
    return any(words in message for words in RATE_LIMIT_WORDS)


def decoding_problem(exchange, operation):
    """Errors have one shape in all operations, so every one is read."""
    body = recordings.as_json(exchange.body)
    if exchange.status >= 400:
        error = error_for(exchange.status, exchange.headers, exchange.body)
        if _is_rate_limit(exchange):
            return None if isinstance(error, RateLimited) else "a rate limit is not seen as one"
        is_told = exchange.status >= 500 or _message(body).rstrip(".") in str(error)
        return None if is_told else f"the reason is lost: {error}"
    if exchange.path == "/graphql":
        error = graphql_error(exchange.body, is_mutation=bool(operation))
        return None if bool(error) == _has_graphql_errors(exchange) else f"it is read as {error!r}"
    if exchange.status < 300 and operation.model:
        try:
            msgspec.json.decode(exchange.body, type=operation.model)
        except msgspec.DecodeError as error:
            return f"our model does not fit: {error}"
    return None


def error_shape(body):
    """The message, the keys, and the same for each detail."""
    if not isinstance(body, dict) or not {"message", "errors"} & body.keys():
        return None
    details = [
        (each.get("type"), each.get("message"), sorted(each)) if isinstance(each, dict) else each
        for each in body.get("errors", [])
    ]
    return _message(body), sorted(body.keys() - LATER_KEYS), details


class Replayer:
    """Sets the sandbox up as GitHub must have been, to judge by its reply."""

    def __init__(self, gh, session):
        self.gh, self.api, self.serial = gh, Client(gh, session), itertools.count()
        self.repo = gh.create_repo("acme/old", {"README.md": "Widgets\n"})
        self.repo.rename("widgets")
        self.repo.teams.add("team")
        gh.permissions["members"] = "read"

    async def send(self, exchange, operation):
        gh, repo, told = self.gh, self.repo, _message(recordings.as_json(exchange.body))
        things = self._things()
        if exchange.status == 404:
            *_, last = (name for name in things if f"{{{name}}}" in operation.template)
            things[last] = 1
        elif exchange.status == 301:
            things["repo"] = "old"
        path, body = operation.template.format(**things), self._body(exchange, things)
        token = self.api.token
        if routing.find(operation.method, path)[0].needs == "jwt":
            token = self.api.jwt(exp=1) if "Expiration time" in told else self.api.jwt()
        elif "Must have push access" in told:
            token = gh.user_token("stranger")
        headers = {}
        if exchange.status == 304:
            headers["If-None-Match"] = (await self.api.get(path, token=token)).headers["ETag"]
        if operation is GRAPHQL:
            repo.allow_auto_merge, repo.required_checks = b"errors" not in exchange.body, ["build"]
            if _mutation(exchange).startswith("disable"):
                repo.pull(things["pull"]).auto_merge = {"merge_method": "merge"}
        return await self.api(operation.method, path, body, token=token, headers=headers)

    def _things(self):
        repo, name = self.repo, f"thing-{next(self.serial)}"
        pull = repo.open_pull(name, labels=[name])
        return {
            "installation": repo.installation.id,
            "owner": repo.owner,
            "repo": repo.name,
            "login": "maintainer",
            "issue": pull.number,
            "pull": pull.number,
            "comment": pull.comment(name).id,
            "label": name,
            "file": "README.md",
            "ref": "heads/main",
            "sha": pull.head_sha,
            "range": f"main...{pull.head}",
            "release": repo.releases.create(name, draft=True).id,
        }

    def _body(self, exchange, things):
        """As it was sent, but for the names of what exists only on GitHub."""
        repo, sent, name = self.repo, exchange.sent, f"new-{things['label']}"
        if not isinstance(sent, dict):
            return sent
        if mutation := _mutation(exchange):
            wanted = {"pullRequestId": node_id("PR", repo.pull(things["pull"]).pull_id)}
            declared = f"$input: {mutation[0].upper()}{mutation[1:]}Input!"
            query = f"mutation({declared}) {{ {mutation}(input: $input) {{ clientMutationId }} }}"
            return {"query": query, "variables": {"input": wanted}}
        if "head" in sent:
            # Pickwick never turns an issue into a PR, and the sandbox cannot.
            sent = {"title": name} | sent
            repo.commit(name, {name: "\n"})
        ours = {
            "head": name,
            "base": "main",
            "target_commitish": "main",
            "name": name,
            "tag_name": name,
            "ref": f"refs/heads/{name}",
            "sha": things["sha"],
            "head_sha": things["sha"],
            "parents": [things["sha"]],
            "tree": repo.store.commit(things["sha"]).tree,
            "milestone": repo.releases.milestone("1.0").number,
            "assignees": ["maintainer"],
            "reviewers": ["maintainer"],
            "team_reviewers": ["team"],
        }
        return {key: value and ours.get(key, value) for key, value in sent.items()}


def difference(exchange, reply):
    if reply.status != exchange.status:
        return f"GitHub gave {exchange.status}, the sandbox {reply.status} {_message(reply.body)!r}"
    if exchange.status < 300 and exchange.path != "/graphql":
        return None
    theirs, ours = error_shape(recordings.as_json(exchange.body)), error_shape(reply.body)
    return f"GitHub gave {theirs}, the sandbox {ours}" if theirs and theirs != ours else None


def can_replay(exchange):
    """The sandbox has outages and limits only when told to, and then says what it is told."""
    is_githubs = exchange.status < 400 or _message(recordings.as_json(exchange.body))
    return is_githubs and not _is_rate_limit(exchange) and exchange.status != 302


async def compare(folder, scratch):
    """The counts, and each problem with the first recording that shows it."""
    counts, problems, seen, replayed = Counter(), {}, set(), set()
    async with Sandbox(scratch) as gh, aiohttp.ClientSession() as session:
        replayer = Replayer(gh, session)
        await replayer.api.sign_in()
        for exchange in recordings.read(folder):
            counts["recorded"] += 1
            operation, found = operation_of(exchange), []
            is_error = exchange.status >= 400 or _has_graphql_errors(exchange)
            if not (operation or is_error):
                continue
            if not is_error and (flaw := recordings.flaw(exchange)):
                counts[flaw] += 1
                continue
            counts["ours" if operation else "other errors"] += 1
            found.append(decoding_problem(exchange, operation))
            seen.add(operation)
            case = operation, exchange.status, str(exchange.sent), exchange.body * is_error
            if operation and can_replay(exchange) and case not in replayed:
                replayed.add(case)
                counts["replayed"] += 1
                counts["replayed errors"] += is_error
                found.append(difference(exchange, await replayer.send(exchange, operation)))
            for problem in filter(None, found):
                problems.setdefault(f"{operation or exchange.path}: {problem}", exchange.file)
    return counts, [each for each in [*OPERATIONS, GRAPHQL] if each not in seen], problems


async def main(folder):
    with TemporaryDirectory() as scratch:
        counts, unseen, problems = await compare(folder, Path(scratch))
    if not counts["ours"]:
        return f"No recordings of our operations in {folder}."
    for problem, file in sorted(problems.items()):
        print(f"{problem}\n    first in {file}")
    total = len(OPERATIONS) + 1
    print(f"Left out: {counts['edited']} edited, and {counts['old']} from before `full_name`")
    print(f"Never recorded: {', '.join(map(str, unseen)) or 'none'}")
    print(
        f"{counts['recorded']} recordings. Decoded {counts['ours']} of {total - len(unseen)} of our"
        f" {total} operations, and {counts['other errors']} errors of others. Sent"
        f" {counts['replayed']} different requests to the sandbox, {counts['replayed errors']} of"
        f" them refused: {len(problems)} problems"
    )
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]))) if len(sys.argv) == 2 else __doc__)
