"""What CI says of each open PR to a release branch: the summary writes it, the board shows it."""

from typing import Literal

from msgspec import Struct

from bot.store.records import Kind

# `unrelated`: something failed, and all of it fails without this PR too.
CIState = Literal["pending", "passing", "unrelated", "failing"]


class CIResult(Struct, frozen=True):
    # The head that it describes, which a push may have left behind.
    sha: str
    state: CIState
    headline: str


# By PR number.
CI_RESULTS = Kind("ci-result", CIResult, keep_days=400)
