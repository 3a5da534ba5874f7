"""The bot's comments: one per subject, edited in place, never doubled."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from bot.clock import Clock
from bot.github import markers
from bot.github.client import GitHub
from bot.github.credentials import Identity
from bot.github.errors import Refused
from bot.github.markers import Marker
from bot.github.models import Comment
from bot.github.writes import PendingWrite, Post
from bot.store.records import Records

T = TypeVar("T")

MAX_CHARACTERS = 65_536
_CUT_NOTE = "\n\n…cut here, at GitHub's limit for a comment."


@dataclass(frozen=True)
class Comments:
    """Jobs that write one subject on one thread must share a key."""

    github: GitHub
    me: Identity
    records: Records
    clock: Clock
    # The index is, so an earlier run may have posted what is brand new to this one.
    is_temporary: bool = False

    async def put(
        self,
        number: int,
        subject: str,
        text: str,
        *,
        data: object = None,
        once: bool = False,
        brand_new: bool = False,
    ) -> Post:
        """Make the comment on `subject` read `text`. `data` goes in its marker.

        If a person has edited the comment, it stays theirs and a new one is posted. With `once`,
        a comment that exists is never changed. `brand_new` says that the subject cannot be older
        than the database, which saves a look through the thread.
        """
        body = _fit(text, subject, data)
        wanted = markers.digest(body)
        pending = await self._pending(number, subject)
        if pending.is_done(wanted) or (once and pending.post.id):
            return pending.post
        current: Comment | None = None
        brand_new = brand_new and not self.is_temporary
        if pending.post.id:
            pending.wait_out(unless=wanted)
            current = await self.github.find("issues/comments/{id}", Comment, id=pending.post.id)
        elif pending.post.unsure or not (brand_new or pending.is_known):
            current = await self._look_for(number, subject)
            if current is None:
                pending.wait_out()
        if current and not once and markers.was_edited(current.body):
            current = None
        if current is None:
            pending.post = Post()
            current = await self._write(pending, "POST", f"issues/{number}/comments", body)
        elif not once and markers.digest(current.body or "") != wanted:
            pending.post.id = current.id
            current = await self._write(pending, "PATCH", f"issues/comments/{current.id}", body)
        await pending.save(Post(current.id, current.html_url, wanted))
        return pending.post

    async def remove(self, number: int, subject: str) -> None:
        """Delete the comment on `subject`, unless a person has made it theirs by an edit."""
        pending = await self._pending(number, subject)
        if pending.is_known and not pending.post.id and not pending.post.unsure:
            return
        if pending.post.id:
            current = await self.github.find("issues/comments/{id}", Comment, id=pending.post.id)
        elif (current := await self._look_for(number, subject)) is None:
            pending.wait_out()
        if current and not markers.was_edited(current.body):
            await self.github.delete("issues/comments/{id}", id=current.id)
        await pending.save(Post())

    async def exists(self, number: int, subject: str) -> bool | None:
        """From the index alone. None if that has no word of it, or an unsure one."""
        pending = await self._pending(number, subject)
        if not pending.is_known or pending.post.unsure:
            return None
        return pending.post.id is not None

    async def can_edit(self, number: int, subject: str) -> bool:
        """Whether `put` would change a comment in place. People delete and edit them."""
        comment_id = (await self._pending(number, subject)).post.id
        if not comment_id:
            return False
        current = await self.github.find("issues/comments/{id}", Comment, id=comment_id)
        return current is not None and not markers.was_edited(current.body)

    async def is_unindexed(self, number: int, subject: str) -> bool:
        """Whether the thread has a comment on `subject` that this database did not write."""
        if (await self._pending(number, subject)).is_known:
            return False
        return any(marker.subject == subject for marker, _ in await self.marked(number))

    async def marked(self, number: int) -> list[tuple[Marker, Comment]]:
        """The bot's own comments on a thread, oldest first. A copied marker counts for nothing."""
        return [
            (marker, comment)
            async for page in self.github.pages("issues/{n}/comments", Comment, n=number)
            for comment in page
            if self.me.is_me(comment.user) and (marker := markers.read(comment.body))
        ]

    async def adopt(self, number: int, marker: Marker, comment: Comment) -> None:
        """Put a comment that `marked` found in the index, so that `put` need not look for it."""
        pending = await self._pending(number, marker.subject)
        await pending.saw(Post(comment.id, comment.html_url, markers.digest(comment.body or "")))

    async def _pending(self, number: int, subject: str) -> PendingWrite:
        return await PendingWrite.load(self.records, self.clock, f"comment:{number}:{subject}")

    async def _look_for(self, number: int, subject: str) -> Comment | None:
        """The comment on `subject`, with any duplicates deleted."""
        found = [found for marker, found in await self.marked(number) if marker.subject == subject]
        untouched = [comment for comment in found if not markers.was_edited(comment.body)]
        for duplicate in untouched[1:]:
            await self.github.delete("issues/comments/{id}", id=duplicate.id)
        return next(iter(untouched or found), None)

    async def _write(self, pending: PendingWrite, method: str, path: str, body: str) -> Comment:
        async with pending.writing(markers.digest(body)):
            return await self.github.write(method, path, {"body": body}, Comment)


def replaces(me: Identity, earlier: Comment | None) -> bool:
    """Whether a later comment on the same subject is the one that counts.

    The bot posts one when a person has edited the first. Any other is from another workflow.
    """
    return earlier is None or not me.is_shared or markers.was_edited(earlier.body)


def fill_pages(
    items: Iterable[T], size: Callable[[T], int], max_size: int, max_items: int | None = None
) -> list[list[T]]:
    """Share out what is too long for one comment. There is always a first page."""
    pages: list[list[T]] = [[]]
    used = 0
    for item in items:
        if pages[-1] and (used + size(item) > max_size or len(pages[-1]) == max_items):
            pages.append([])
            used = 0
        pages[-1].append(item)
        used += size(item)
    return pages


def _fit(text: str, subject: str, data: object) -> str:
    room = MAX_CHARACTERS - len(markers.mark("", subject, data))
    if room < len(_CUT_NOTE):
        raise Refused(422, "the comment's hidden data is too long")
    if len(text) > room:
        # At a line's end, so that no escape or code span is cut in two.
        text = text[: room - len(_CUT_NOTE)].rpartition("\n")[0] + _CUT_NOTE
    return markers.mark(text, subject, data)
