"""Who may do what. `author_association` is no authority, so GitHub is asked every time."""

from typing import get_args

from msgspec import Struct

from bot.config.section import Role
from bot.github.client import GitHub

_RANKS = {role: rank for rank, role in enumerate(get_args(Role), start=1)}


class _Flags(Struct, frozen=True):
    triage: bool = False
    maintain: bool = False


class _Collaborator(Struct):
    permissions: _Flags = _Flags()


class _Permission(Struct):
    permission: str
    role_name: str = ""
    user: _Collaborator | None = None


class Rights(Struct, frozen=True):
    rank: int

    def at_least(self, role: Role) -> bool:
        return self.rank >= _RANKS[role]

    @property
    def is_outsider(self) -> bool:
        return not self.at_least("triage")


async def rights_of(github: GitHub, login: str) -> Rights:
    """Never cached beyond its ETag: a right that was just given or taken must count at once."""
    found = await github.find("collaborators/{login}/permission", _Permission, login=login)
    if found is None:
        return Rights(0)
    # `permission` shows triage as read and maintain as write, and `role_name` may be custom.
    flags = found.user.permissions if found.user else _Flags()
    names = [found.permission, found.role_name]
    names += [name for name in ("triage", "maintain") if getattr(flags, name)]
    return Rights(max(_RANKS.get(name, 0) for name in names))
