"""How stored jobs and records point at things on GitHub."""

from msgspec import Struct


class RepoRef(Struct, frozen=True):
    """A repository as an event described it. State is keyed by `id`, which survives renames.

    Work for a whole installation has id 0.
    """

    installation: int
    id: int = 0
    full_name: str = ""
    default_branch: str = ""
    clone_url: str = ""
    html_url: str = ""

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]


class ReplyTarget(Struct, frozen=True):
    """Where an answer belongs: one part of the one reply to a person's comment."""

    number: int
    user: str
    reply: str
    part: str
