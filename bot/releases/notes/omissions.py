"""The changes of a range that are no news: shipped before, or cancelled by a revert."""

from collections.abc import Mapping
from dataclasses import replace

from bot.git import messages
from bot.releases.changes import Change
from bot.releases.notes.credit import Credit
from bot.releases.notes.history import History
from bot.releases.notes.model import Reason
from bot.releases.timeline import Timeline


def find_omissions(
    history: History, credits: Mapping[Change, list[Credit]], repository: str
) -> dict[Change, Reason]:
    reasons: dict[Change, Reason] = dict.fromkeys(_shipped(history, credits), "shipped")
    numbered = {_with_pulls(c, credits[c]): c for c in history.changes if not c.is_merge}
    line = Timeline(list(numbered), repository)
    undone: set[Change] = set()
    # Backwards, so that a revert which is itself reverted cancels nothing.
    for change in reversed(numbered):
        if reasons.get(numbered[change]) == "shipped":
            continue
        # It may be undone in steps, or a revert may mention the next one.
        for revert in [each for each in line.reverts_of(change) if each not in undone]:
            undone.add(change)
            reasons[numbered[change]] = "reverted"
            reasons.setdefault(numbered[revert], "revert")
    for change, plain in numbered.items():
        if plain not in reasons and change.is_revert:
            again = (c for c in line.after(change) if numbered[c] not in reasons)
            if reland := next((c for c in again if _brings_back(c, change)), None):
                reasons[plain], reasons[numbered[reland]] = "reverted", "revert"
    return reasons | {change: "merge" for change in history.changes if change.is_merge}


def _with_pulls(change: Change, credits: list[Credit]) -> Change:
    """A revert may name a pull request that the commit itself does not."""
    pulls = [pull for credit in credits for pull in credit.pulls]
    title = pulls[0].title if pulls else ""
    return replace(change, pulls=tuple(pull.number for pull in pulls), pull_title=title)


def _shipped(history: History, credits: Mapping[Change, list[Credit]]) -> list[Change]:
    ids = {change.source.commit.id for change in history.earlier if change.source}
    numbers = {
        credit.pulls[0].number
        for change in history.earlier
        for credit in credits.get(change, [])
        if credit.pick
    }
    return [
        change
        for change in history.changes
        if change.is_among(ids)
        or all(c.pulls and c.pulls[0].number in numbers for c in credits.get(change, [Credit([])]))
    ]


def _brings_back(later: Change, revert: Change) -> bool:
    """What the earlier release had is reverted and lands again, so its users see no change."""
    claim, commit = messages.revert_claim(revert.original.commit.message), later.original.commit
    titles = (commit.title, messages.relanded_title(commit.message))
    return bool(claim and claim.title and claim.title in titles)
