"""`pickwick selftest`: play the main story through a running deployment, as a person would."""

import asyncio

from bot.admin.report import Report
from bot.admin.selftest.plan import Plan
from bot.admin.selftest.scratch import Scratch
from bot.admin.selftest.story import Story
from bot.admin.selftest.waiting import Waiter
from bot.github.client import GitHub


async def run(
    report: Report, github: GitHub, plan: Plan, waiter: Waiter, stop: asyncio.Event
) -> None:
    """Setting `stop` ends the story. However that ends, what it made is then removed."""
    scratch = Scratch(github, plan, waiter)
    story = Story(report, github, plan, waiter, scratch)
    playing, stopping = asyncio.create_task(story.play()), asyncio.create_task(stop.wait())
    try:
        await asyncio.wait([playing, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        playing.cancel()
        stopping.cancel()
        await asyncio.wait([playing])
        await story.let_bot_finish()
        await scratch.remove(report)
    if not playing.cancelled():
        playing.result()
