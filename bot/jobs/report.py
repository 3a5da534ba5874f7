"""Jobs as text, for whoever runs the App."""

from datetime import UTC, datetime
from textwrap import shorten
from typing import Any

import msgspec
import sqlalchemy as sa

from bot.jobs.ledger import DONE, FAILED, QUEUED, REVIVED
from bot.markdown import one_line
from bot.store.tables import jobs

_STATES = {
    "unfinished": [QUEUED, REVIVED, FAILED],
    "failed": [FAILED],
    "done": [DONE],
    "all": [QUEUED, REVIVED, FAILED, DONE],
}
_HEADINGS = ("ID", "STATE", "KIND", "WHERE", "DUE (UTC)", "ERROR")


def listing(connection: sa.Connection, which: str, limit: int) -> str:
    query = sa.select(jobs).where(jobs.c.state.in_(_STATES[which]))
    first = query.order_by(jobs.c.state != FAILED, jobs.c.id.desc()).limit(limit + 1)
    found = connection.execute(first).all()
    if not found:
        return "No jobs." if which == "all" else f"No {which} jobs."
    table = [_HEADINGS, *map(_cells, found[:limit])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [one_line("  ".join(map(str.ljust, cells, widths)).rstrip()) for cells in table]
    return "\n".join([*lines, "There are more: raise --limit."] if found[limit:] else lines)


def details(connection: sa.Connection, job_id: int) -> str | None:
    job = connection.execute(sa.select(jobs).where(jobs.c.id == job_id)).first()
    if job is None:
        return None
    fields = {
        "Job": job.id,
        "State": _state(job),
        "Kind": job.kind,
        "Where": _where(job),
        "Arguments": msgspec.json.encode(msgspec.json.decode(job.spec).get("args", {})).decode(),
        "Key": job.key,
        "Delivery": job.delivery,
        "Created": f"{_time(job.created_at)} UTC",
        "Due": f"{_time(job.run_at)} UTC",
        "Failures": job.failures,
        "Error": job.error,
        "To retry": f"pickwick jobs retry {job.id}" if job.state == FAILED else None,
    }
    lines = [f"{name + ':':11}{value}" for name, value in fields.items() if value is not None]
    return "\n".join(map(one_line, "\n".join(lines).split("\n")))


def _cells(job: sa.Row[*tuple[Any, ...]]) -> tuple[str, ...]:
    error = "" if job.state == DONE else shorten(job.error or "", 80, placeholder="…")
    return str(job.id), _state(job), job.kind, _where(job), _time(job.run_at), error


def _state(job: sa.Row[*tuple[Any, ...]]) -> str:
    if job.state not in (QUEUED, REVIVED):
        return str(job.state)
    return "running" if job.started_at else "retrying" if job.error else QUEUED


def _where(job: sa.Row[*tuple[Any, ...]]) -> str:
    # Not as a Spec: a row that no longer decodes as one must still be listed.
    spec = msgspec.json.decode(job.spec)
    name, args = spec["repo"].get("full_name"), spec.get("args", {})
    number = args.get("number") or args.get("source") or spec.get("slot", {}).get("number")
    if not name:
        return f"installation {job.installation}" if job.installation else "the App"
    return f"{name}#{number}" if number else str(name)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
