"""Times as GitHub writes them."""

from time import gmtime, strftime
from typing import overload


@overload
def iso(time: float) -> str: ...
@overload
def iso(time: None) -> None: ...
def iso(time: float | None) -> str | None:
    return None if time is None else strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(time))
