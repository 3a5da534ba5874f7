"""A kind of record. It is apart from the database, which a command in a clone never loads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


@dataclass(frozen=True)
class Kind(Generic[T]):
    name: str
    shape: type[T]
    # A second way to look records up, such as picks by their target.
    bucket: Callable[[T], str] = lambda _: ""
    # Counted from the last write. Without it, a record stays until the App is uninstalled.
    keep_days: float | None = None

    def decode(self, value: str) -> T:
        return self._decoder.decode(value)

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[T]:
        return msgspec.json.Decoder(self.shape)
