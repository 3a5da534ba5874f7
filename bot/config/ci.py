"""The `ci` section: the summary of a PR's checks."""

from bot.config.section import Section


class CI(Section, frozen=True):
    pass
