"""The log of requests, in memory for tests and on disk for the conformance check."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec

CallKind = Literal["rest", "graphql", "git", "web"]


@dataclass
class Call:
    kind: CallKind
    method: str
    path: str  # As sent, without the Enterprise prefix and the query.
    query: dict[str, str] = field(repr=False)
    start: float = field(repr=False)  # Both times are from time.monotonic().
    end: float | None = field(default=None, repr=False)
    status: int | None = None  # None while in flight; 0 if the connection was dropped.
    login: str | None = field(default=None, repr=False)
    body: Any = field(default=None, repr=False)
    size: int = field(default=0, repr=False)
    injected: bool = field(default=False, repr=False)
    too_early: bool = field(default=False, repr=False)  # Refused because of the lag.

    @property
    def is_api(self) -> bool:
        return self.kind in ("rest", "graphql")

    @property
    def is_write(self) -> bool:
        if self.kind == "graphql":
            query = self.body.get("query") if isinstance(self.body, dict) else None
            return str(query).lstrip().startswith("mutation")
        return self.method != "GET" and not self.path.endswith(("upload-pack", "access_tokens"))


class Recorder:
    """Appends JSON lines to a file in the folder that PICKWICK_TRAFFIC names, if it is set."""

    def __init__(self) -> None:
        self.folder = os.environ.get("PICKWICK_TRAFFIC")
        self._file: BinaryIO | None = None

    def write(self, **record: Any) -> None:
        if not self.folder:
            return
        if not self._file:
            Path(self.folder).mkdir(parents=True, exist_ok=True)
            self._file = Path(self.folder, f"{os.getpid()}.jsonl").open("ab", buffering=0)  # noqa: SIM115
        test = os.environ.get("PYTEST_CURRENT_TEST")
        self._file.write(msgspec.json.encode({**record, "test": test}) + b"\n")

    def close(self) -> None:
        if self._file:
            self._file.close()
