import asyncio

import pytest
import sqlalchemy as sa

from bot.store.grouped import GroupedChanges
from bot.store.records import Kind, Records
from bot.store.refs import RepoRef

NOTES = Kind("note", str, bucket=lambda note: note[:1])
COUNTS = Kind("count", int)


@pytest.fixture
def records(database):
    return Records(database, RepoRef(1, 2**40))


async def test_a_record_is_kept_as_given_for_its_own_repository(database, records):
    text = "nul \0, quote ', 100% 🍒"
    await records.put(NOTES, 7, "replaced")
    await records.put(NOTES, 7, text)
    assert await records.get(NOTES, "7") == text
    assert await records.get(COUNTS, 7) is None
    assert await Records(database, RepoRef(1, 3)).all(NOTES) == []
    await records.put(NOTES, 7, None)
    assert await records.get(NOTES, 7) is None


async def test_both_databases_select_and_order_alike(records):
    for key in ("a_b", "A_b", "axb", "a_", "a-c"):
        await records.put(NOTES, key, key)
    assert await records.all(NOTES) == ["A_b", "a-c", "a_", "a_b", "axb"]
    assert await records.all(NOTES, prefix="a_") == ["a_", "a_b"]
    assert await records.all(NOTES, bucket="A") == ["A_b"]


async def test_changes_at_the_same_time_lose_nothing(records):
    await asyncio.gather(*(records.change(COUNTS, "n", lambda n: (n or 0) + 1) for _ in range(30)))
    assert await records.get(COUNTS, "n") == 30


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_key_too_long_to_index_is_a_fault_and_not_an_outage(records):
    with pytest.raises(sa.exc.DBAPIError):
        await records.put(COUNTS, "".join(map(chr, range(0x4E00, 0x6E00))), 1)


async def test_grouped_changes_lose_none_of_one_process_or_of_two(database, records):
    repo, groups = RepoRef(1, 2**40), [GroupedChanges(database), GroupedChanges(database)]

    async def count(group, key):
        for _ in range(5):
            await group.change(repo, COUNTS, key, lambda old: (old or 0) + 1)

    await asyncio.gather(*(count(group, n % 3) for group in groups for n in range(12)))
    assert await records.all(COUNTS) == [40, 40, 40]
