"""The `cla` section: the contributor licence agreement."""

from typing import Annotated

from msgspec import Meta

from bot.config.section import LabelName, Name, Section, shaped


class ImportedSignatures(Section, frozen=True):
    branch: Annotated[Name, Meta(description="The branch of this repository that has the file.")]
    version: Annotated[Name, Meta(description="The version that these people signed.")]
    path: Annotated[Name, Meta(description="The path of the file.")] = (
        "signatures/version1/cla.json"
    )


class CLA(Section, frozen=True):
    document: Annotated[
        str,
        shaped(r"^(https?://\S+)?$", "an address that starts with https://"),
        Meta(max_length=500, description="The agreement's URL. If empty, the check is off."),
    ] = ""
    version: Annotated[
        Name, Meta(description="The agreement's version. A new one needs new signatures.")
    ] = "1"
    label: Annotated[LabelName, Meta(description="The label of a PR that passes.")] = "CLA Signed"
    exempt: Annotated[
        tuple[Name, ...], Meta(description="The full logins of people who do not need to sign.")
    ] = ()
    exempt_bots: Annotated[bool, Meta(description="Whether bots are exempt from signing.")] = True
    imports: Annotated[
        tuple[ImportedSignatures, ...],
        Meta(
            max_length=5,
            description="Signature files from contributor-assistant/github-action to accept.",
        ),
    ] = ()
