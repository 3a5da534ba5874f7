from hypothesis import given, settings
from hypothesis import strategies as st

from bot.tracker.board import MAX_CHARACTERS, RenderedRow, lay_out
from bot.tracker.rows import Row


def line(number, state="merged", size=100):
    return RenderedRow(Row(state, "", "author", at=number, pull=number), "", size)


def keys(pages):
    return [[each.row.key for each in page] for page in pages]


STATES = st.lists(st.sampled_from(["merged", "closed", "open", "conflict"]), min_size=1, max_size=5)


@settings(max_examples=20)
@given(STATES, STATES, st.integers(50, 3000), st.integers(50, 3000))
def test_a_thousand_rows_fit_however_they_change(before, after, size, new_size):
    archived = []
    for cycle, each in ((before, size), (after, new_size)):
        layout = lay_out([line(n, cycle[n % len(cycle)], each) for n in range(1, 1001)], archived)
        pages, archived = layout.front + layout.archive, keys(layout.archive)
        assert sorted(line.row.pull for page in pages for line in page) == list(range(1, 1001))
        assert all(sum(line.size for line in page) <= MAX_CHARACTERS for page in pages)
        assert all(line.row.is_finished for page in layout.archive for line in page)


def test_an_old_row_that_reopens_changes_only_its_own_page():
    lines = [line(n) for n in range(1, 351)]
    before = keys(lay_out(lines, []).archive)
    after = lay_out([line(1, "open"), *lines[1:]], before)
    assert keys(after.archive) == [before[0][1:], *before[1:]]
    assert keys(after.front)[0][:2] == ["#1", "#350"]
