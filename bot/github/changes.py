"""The PRs and comments that have changed since a time, a page at a time."""

from collections.abc import AsyncIterator

from bot.github.client import GitHub
from bot.github.models import Comment, Pull

_PULLS = "pulls?state=all&sort=updated&direction=desc{&base,per_page,page}"
_COMMENTS = "issues/comments?sort=updated&direction=asc{&since}"


async def changed_pulls(
    github: GitHub, since: str, *, first_look: int, base: str | None = None, skip_pages: int = 0
) -> AsyncIterator[list[Pull]]:
    """Newest first. A PR is some 20 kB of JSON, so a short page comes before the whole list.

    A PR only ever moves to the front, so to skip the pages already read misses no older change.
    """

    def changed(page: list[Pull]) -> list[Pull]:
        return [pull for pull in page if pull.updated_at >= since]

    if since and not skip_pages:
        page = await github.get(_PULLS, list[Pull], base=base, per_page=first_look)
        if len(page) < first_look or page[-1].updated_at <= since:
            yield changed(page)
            return
    start = skip_pages + 1 if skip_pages else None
    async for page in github.pages(_PULLS, Pull, base=base, page=start):
        yield changed(page)
        if not page or page[-1].updated_at <= since:
            return


async def changed_comments(github: GitHub, since: str) -> AsyncIterator[list[Comment]]:
    """Oldest first, so that a reader who must wait can go on from the last that it has seen."""
    while True:
        async for page in github.pages(_COMMENTS, Comment, since=since):
            if page:
                yield page
            # An edit moves a comment to the end, and the next page would then skip another.
            if len(page) == 100 and (last := page[-1].updated_at or "") > since:
                since = last
                break
        else:
            return
