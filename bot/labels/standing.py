"""Where a PR stands with the gate."""

from enum import Enum, auto

from bot.config.labels import Labels
from bot.config.section import matches
from bot.github.app import Identity
from bot.github.models import Pull


class Standing(Enum):
    LABELLED = auto()
    EXEMPT = auto()
    LACKING = auto()


def standing(pull: Pull, labels: Labels, me: Identity) -> Standing:
    author = pull.author
    ignored = {login.lstrip("@").casefold() for login in labels.ignore_authors}
    if (
        labels.mode == "off"
        or me.is_me(author)
        or (author.is_bot and labels.ignore_bots)
        or {author.login.casefold(), author.login.casefold().removesuffix("[bot]")} & ignored
        or not matches(pull.base.ref, labels.branches)
    ):
        return Standing.EXEMPT
    return Standing.LABELLED if labels.passing(pull.label_names) else Standing.LACKING


def deserves_nag(pull: Pull, labels: Labels, me: Identity) -> bool:
    return pull.is_open and not pull.draft and standing(pull, labels, me) is Standing.LACKING
