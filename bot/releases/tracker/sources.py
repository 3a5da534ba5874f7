"""The sources of a branch's commits, found as the audit finds them, and once for each commit."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from bot import git
from bot.git import messages
from bot.releases.changes import Change
from bot.releases.matching import Matcher
from bot.releases.tracker.history import History
from bot.releases.tracker.ledger import Ledger, Match


async def trace(repo: git.Repo, repository: str, history: History, ledger: Ledger) -> History:
    """The history, with sources on the branch's changes. The ledger keeps what was found."""
    known, trunk = ledger.matches, history.trunk
    position = {change.commit.id: index for index, change in enumerate(trunk)}
    current = [change for change in history.branch if not history.has_shipped(change.commit.id)]
    _take_from_markers(current, ledger)
    fresh = [change for change in current if change.commit.id not in known]
    # A fix may reach the trunk after the release.
    sourceless = [change for change in current if known.get(change.commit.id) == Match()]
    unseen = trunk[position.get(ledger.matched_until, -1) + 1 :]
    known |= {change.commit.id: Match() for change in fresh}
    matcher = Matcher(repo, repository)
    for picks, sources in ((fresh, trunk), (sourceless, unseen)):
        # A board that lacks some sources is better than none.
        with suppress(git.TooLarge):
            for found in await matcher.match(picks, sources):
                if found.source:
                    earlier = known[found.commit.id].sources
                    known[found.commit.id] = Match(
                        (*earlier, found.source.commit.id), found.evidence
                    )
    ledger.matched_until = trunk[-1].commit.id if trunk else ""

    def traced(change: Change) -> list[Change]:
        match = known.get(change.commit.id, Match())
        sources = (trunk[position[sha]] for sha in match.sources if sha in position)
        return [replace(change, source=s, evidence=match.evidence) for s in sources] or [change]

    return replace(history, branch=[each for change in history.branch for each in traced(change)])


def _take_from_markers(changes: Sequence[Change], ledger: Ledger) -> None:
    """A squash drops the origin lines of the bot's picks, but their PRs still tell."""
    picks = {pull.sha: pull.pick for pull in ledger.pulls.values() if pull.state == "merged"}
    for change in changes:
        pick = picks.get(change.commit.id)
        if pick and not change.is_merge and not messages.origins(change.commit.message):
            sources = tuple(source.commit for source in pick.sources)
            ledger.matches[change.commit.id] = Match(sources, "origin")
