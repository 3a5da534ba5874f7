"""The `audit` section."""

from typing import Annotated

from msgspec import Meta, Struct, field

from bot.config.section import Name, Section, shaped

FINDING = r"#?[0-9]{1,9}|[0-9a-f]{7,40}"

_Finding = Annotated[str, shaped(rf"^(?:{FINDING})$", "a PR's or issue's number, or a commit id")]
_Reason = Annotated[str, Meta(min_length=1, max_length=1000)]


class Audit(Section, frozen=True):
    dismissed: Annotated[
        dict[Name, dict[_Finding, _Reason]],
        Meta(
            description="Findings that the audit does not count. Under each branch, give a"
            " number or a commit id, and the reason."
        ),
    ] = field(default_factory=dict)


class AuditOnly(Struct, frozen=True):
    """For the command line, which minds no mistake in another key."""

    audit: Audit = Audit()
