"""Writing notes to a draft release: never a second one, a published one, or over people's text."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from bot.domain.tags import is_same_release, is_title_of_tag, tag_version
from bot.github import markers
from bot.github.client import GitHub
from bot.github.writes import PendingWrite, Post
from bot.notes.model import Notes, as_markdown

MAX_CHARACTERS = 125_000
_SUBJECT = "notes"


class Release(Struct, frozen=True):
    id: int
    tag_name: str
    html_url: str
    draft: bool
    name: str | None = None
    body: str | None = None

    def is_for(self, tag: str) -> bool:
        if self.tag_name == tag or tag_version(self.tag_name):
            return is_same_release(self.tag_name, tag)
        # A draft need not have a tag yet.
        return self.draft and is_title_of_tag(self.name or "", tag)

    @property
    def has_own_text(self) -> bool:
        return bool((self.body or "").strip()) and markers.was_edited(self.body)


@dataclass(frozen=True)
class Drafted:
    outcome: Literal["written", "published", "edited", "too_long"]
    tag: str
    url: str = ""
    # The lists for triage did not fit.
    is_shortened: bool = False


async def write_draft(
    github: GitHub, notes: Notes, tag: str, target: str, pending: PendingWrite | None = None
) -> Drafted:
    """With `pending`, a repeat waits for a write that may yet land."""
    body = whole = _body(notes, triage=True)
    if len(body) > MAX_CHARACTERS:
        body = _body(notes, triage=False)
    if len(body) > MAX_CHARACTERS:
        return Drafted("too_long", tag)
    releases = [each for each in await github.all("releases", Release) if each.is_for(tag)]
    if published := next((each for each in releases if not each.draft), None):
        return Drafted("published", tag, published.html_url)
    draft = next((each for each in releases if not each.has_own_text), None)
    if releases and draft is None:
        return Drafted("edited", tag, releases[0].html_url)
    wanted = markers.digest(body)
    if pending:
        pending.wait_out(unless=wanted if draft else None)
    if draft is None or markers.digest(draft.body or "") != wanted:
        async with pending.writing(wanted) if pending else nullcontext():
            draft = await _write(github, draft, body, tag, target)
    if pending:
        await pending.save(Post(draft.id, draft.html_url, wanted))
    return Drafted("written", draft.tag_name, draft.html_url, is_shortened=body != whole)


def _body(notes: Notes, *, triage: bool) -> str:
    return markers.mark(as_markdown(notes, mentions=True, triage=triage, reasons=False), _SUBJECT)


async def _write(
    github: GitHub, draft: Release | None, body: str, tag: str, target: str
) -> Release:
    if draft is None:
        new = {
            "tag_name": tag,
            "target_commitish": target,
            "name": tag,
            "body": body,
            "draft": True,
        }
        return await github.write("POST", "releases", new, Release)
    # An edit that leaves out a draft's tag can clear it.
    edit = {"tag_name": draft.tag_name, "body": body}
    return await github.write("PATCH", "releases/{id}", edit, Release, id=draft.id)
