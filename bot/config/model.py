"""The whole config file."""

from typing import Annotated

from msgspec import Meta

from bot.config.ci import CI
from bot.config.labels import Labels
from bot.config.picks import Picks
from bot.config.releases import Releases
from bot.config.section import Section

CONFIG_PATH = ".github/pickwick.yml"
# Not read, which would cost every command a call. It is pointed out instead.
MISNAMED_PATH = ".github/pickwick.yaml"


class Config(Section, frozen=True):
    """Pickwick's settings for one repository. Every key is optional."""

    labels: Annotated[Labels, Meta(description="The label gate.")] = Labels()
    picks: Annotated[Picks, Meta(description="Cherry-picks.")] = Picks()
    releases: Annotated[Releases, Meta(description="Trackers and phases.")] = Releases()
    ci: Annotated[CI, Meta(description="The CI summary.")] = CI()
