"""The signed webhooks that `webhooks.py` sends, as the sandbox would announce them."""

import random
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import msgspec

from benchmarks.project import LABEL
from benchmarks.report import require
from bot.sandbox.errors import Json
from bot.sandbox.server import Sandbox
from bot.sandbox.shapes import checks
from bot.sandbox.webhooks import Delivery

# Jobs for one commit share a run, so a single PR would leave the workers with nothing to do.
PULLS = 200
NEEDS_JOB = "pull_request"
_AROUND = ("repository", "organization", "sender", "installation")
# As GitHub's examples in octokit/webhooks. The sandbox's have fewer optional fields.
_BYTES = {
    "pull_request": 25_000,
    "workflow_run": 20_000,
    "check_run": 12_000,
    "status": 11_000,
    "check_suite": 10_000,
    "push": 8_000,
}


@dataclass(frozen=True)
class Mix:
    title: str
    # How many of each event there are for each push to a PR.
    events: dict[str, int]


BUSY = Mix(
    "A busy repository's webhooks, of which one in twenty needs a job",
    {NEEDS_JOB: 1, "check_run": 12, "check_suite": 2, "status": 2, "workflow_run": 2, "push": 1},
)
ALL_JOBS = Mix("Webhooks of 25 KB that all need a job", {NEEDS_JOB: 1})


def write(gh: Sandbox, mix: Mix) -> tuple[Path, list[str]]:
    """A file for `webhooks.lua`, and the event on each of its lines."""
    made = _deliveries(gh)
    chosen = [
        each
        for name, count in mix.events.items()
        for each in islice(cycle(made[name]), count * PULLS)
    ]
    random.Random(1).shuffle(chosen)
    with (path := gh.root / "bodies").open("w") as file:
        for delivery in chosen:
            body = _padded(delivery.payload, _BYTES[delivery.event])
            signature = gh.webhooks.headers(delivery, body)["X-Hub-Signature-256"]
            print(delivery.event, signature, body.decode(), file=file)
    return path, [each.event for each in chosen]


def _deliveries(gh: Sandbox) -> dict[str, list[Delivery]]:
    """A push to each of many labelled PRs, its CI, and now and then a push to the trunk."""
    repo = gh.create_repo("acme/widgets")
    pulls = [repo.open_pull(f"Change {n}", labels=[LABEL], body="") for n in range(PULLS)]
    gh.webhooks.hold()
    gh.webhook_url = gh.web_url  # Without one, no event is made. These are never sent to it.
    for pull in pulls:
        sha = pull.push({"pushed.txt": f"{pull.number}\n"}, "Push")
        repo.checks.report_status(sha, "docs")
        repo.checks.report(sha, "test", status="in_progress")
        suite = repo.checks.report(sha, "test", conclusion="success").suite
        # The App does not ask for these, but its admin can.
        around = {name: gh.webhooks.held[-1].payload[name] for name in _AROUND}
        run = checks.workflow_run(repo, suite)
        gh.send("workflow_run", {"action": "completed", "workflow_run": run, **around})
    for index in range(PULLS // 4):
        repo.commit("main", {f"src/{index}.py": "1\n"}, f"Land change {index}")
    made = defaultdict(list)
    for delivery in gh.webhooks.held:
        made[delivery.event].append(delivery)
    gh.webhook_url = None
    gh.webhooks.release(lambda held: [])
    return made


def _padded(payload: Json, size: int) -> bytes:
    """With more fields of the kind that GitHub's have most of: addresses that nobody reads."""
    fields = dict(payload)
    address = f"{payload['repository']['url']}/more"
    room = size - len(msgspec.json.encode(fields))
    require(room >= 0, f"a body is {-room} bytes too large")
    fields |= {f"more_{n:03}_url": address for n in range(room // (len(address) + 18))}
    return msgspec.json.encode(fields)
