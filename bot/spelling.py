"""What did they mean? One notion of "near" for commands, labels, branches and config keys."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(
    typed: str, choices: Iterable[str], *, count: int = 1, cutoff: float = 0.6
) -> list[str]:
    """The choices most like `typed`, best first, whatever the letter case."""
    folded = {choice.casefold(): choice for choice in choices}
    return [folded[hit] for hit in get_close_matches(typed.casefold()[:200], folded, count, cutoff)]
