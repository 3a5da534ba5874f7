import asyncio
import gc
import os
from contextlib import aclosing

import pytest
import uvloop

from bot.git.errors import CommandFailed
from bot.git.process import Batch, Git, sealed_environment


@pytest.fixture
def git(tmp_path):
    return Git(tmp_path, sealed_environment())


def alias(script):
    return ("-c", f"alias.script=!{script}", "script")


async def answer(batch, request):
    async with aclosing(batch.ask(request)) as pieces:
        return b"".join([piece async for piece in pieces])


async def test_a_cancel_ends_the_children_of_git(git, tmp_path):
    os.mkfifo(tmp_path / "held")
    task = asyncio.create_task(git.run(*alias("exec sleep 1000 > held")))
    with await asyncio.to_thread((tmp_path / "held").open) as held:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(held.read) == ""


def test_a_cancel_while_git_starts_closes_no_other_file(git):
    async def opened_after_a_cancel():
        task = asyncio.create_task(git.run("version"))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        # They get the numbers that were just freed.
        others = [os.open(os.devnull, os.O_RDONLY) for _ in range(4)]
        del task
        gc.collect()
        return others

    for number in uvloop.run(opened_after_a_cancel()):
        with os.fdopen(number) as other:
            assert other.read() == ""


async def test_git_may_end_before_it_has_read_its_input(git):
    with pytest.raises(CommandFailed, match=r"\(3\): no thanks"):
        await git.run(*alias("echo no thanks >&2; exit 3"), stdin=bytes(5_000_000))


async def test_an_answer_that_is_left_unread_does_not_get_into_the_next(git, tmp_path):
    batch = Batch(git, alias("echo >> starts; cat"), "{}\n", "{}\n")
    long = b"a line\n" * 200_000
    assert [await answer(batch, each) for each in (b"", long, b"b\n")] == [b"", long, b"b\n"]
    assert (tmp_path / "starts").read_text() == "\n"
    async with aclosing(batch.ask(long)) as pieces:
        await anext(pieces)
    assert await asyncio.gather(answer(batch, b"c\n"), answer(batch, b"d\n")) == [b"c\n", b"d\n"]
    await batch.close()


def test_an_input_that_is_longer_than_a_buffer_in_the_loop_of_the_command_line(git):
    output = asyncio.run(git.run("stripspace", stdin=b"line\n" * 600_000))
    assert output == b"line\n" * 600_000


async def test_one_process_answers_thousands_of_requests(git):
    batch = Batch(git, alias("cat"), "{}\n", "{}\n")
    requests = [b"%d\n" % number for number in range(2000)]
    assert [await answer(batch, each) for each in requests] == requests
    await batch.close()
