"""Where an adapted pick puts its lines, and that they are exactly its source's."""

import random

import pytest

from bot.engine.attempt import Attempt
from bot.engine.target import Remainder
from bot.git.local import open_local
from bot.git.trees import files
from bot.history.sources import Landing

NOBODY = "Nobody <> 0 +0000"


@pytest.fixture
async def adapted(project):
    """From three sets of files: the result's files and what it says, or None if it conflicts."""
    async with open_local(project.path) as repo:
        space = repo.workspace

        def commit(texts, *parents):
            blobs = {name: ("100644", space.write_blob(t.encode())) for name, t in texts.items()}
            return space.write_commit(space.write_tree(blobs), parents, NOBODY, NOBODY, "x\n")

        async def adapted(base, source, target):
            landing, onto = Landing((commit(source, commit(base).id),), "", None), commit(target)
            await repo.trees([onto.id])
            parts = [Remainder(landing, landing.sources)]
            if (attempt := await Attempt(repo, onto.tree, parts, may_adapt=True).run()).failed:
                return None
            made = {p: e.id for p, e in (await files(repo, attempt.tree, base)).items() if e.exists}
            blobs = await space.read(made.values())
            return {p: blobs[blob].decode() for p, blob in made.items()}, await attempt.altered()

        yield adapted


def edited(chance, lines, label):
    lines = list(lines)
    for step in range(chance.randint(1, 2)):
        at = chance.randint(0, len(lines))
        new = [f"{chance.choice(['', '', '  '])}{label}{step}{n}\n" for n in range(2)]
        lines[at : at + chance.choice([0, 0, 1, 2])] = new[: chance.randint(0, 2)]
    return lines


async def test_it_adds_and_removes_its_sources_lines_in_order_or_names_the_rest(adapted):
    chance, count = random.Random(1), 0
    for _ in range(120):
        lines = [f"{chance.choice(['', '', '  '])}line{n}\n" for n in range(6)]
        source, target = edited(chance, lines, "fix"), edited(chance, lines, "old")
        before, after = ({"new": "a\n"}, {"new": "b\n"}) if chance.random() < 0.2 else ({}, {})
        found = await adapted(
            {"f": "".join(lines)} | before, {"f": "".join(source)} | after, {"f": "".join(target)}
        )
        if not (found and found[1]):
            continue
        (made, altered), count = found, count + 1
        result = made.pop("f").splitlines(keepends=True)
        assert (made, "new" in altered.left_out) == ({}, bool(before))
        added = [line for line in source if line not in lines]
        removed = [line for line in lines if line not in source]
        assert [line for line in result if line not in target] == added
        assert [line for line in result if line in target] == [
            line for line in target if line not in removed
        ]
        # Each added line is on the same side of every line that both have.
        assert [line for line in result if line in source] == [
            line for line in source if line in result
        ]
        for line in set(removed).difference(target):
            assert f"-{line}" in altered.difference + "\n"
    assert count >= 30


def versions(marked):
    """A line marked `+` or `-` is the source's edit; `t` only the trunk's; `r` only the release's.

    A line marked `>` is where the added lines must be in the result.
    """
    rows = [(row[0], row[2:] + "\n") for row in marked.split("|")]
    added = "".join(line for mark, line in rows if mark == "+")
    signs = " >" if any(mark == ">" for mark, _ in rows) else " +"
    result = "".join(added if m == ">" else line for m, line in rows if m in signs + "r")
    return *("".join(x for m, x in rows if m in marks) for marks in (" t-", " t+", " r-")), result


@pytest.mark.parametrize(
    ("fits", "marked"),
    [
        (True, "  def a():|    one|t def b():|t   two|+ def c():|+   three"),
        (True, "  import a|r import b|+ import c|r import d|  import e"),
        (True, "  def a():|    one|r   old|+ def c():|+   three"),
        (True, "t def a(x: T):|r def a(x):|+   check()|t   go(x, 1)|r   go(x)"),
        # Its function is not there, or the branch has the line, or has changed the one it edits.
        (False, "  def a():|    one|t def b():|t   two|+   three"),
        (False, "  a|+ fix|r other|r fix|r more|  b"),
        (False, "  a|t v = 2|+ one|t w = 2|r other|r more|  b"),
        # Another function, block or table, which only looks like its own.
        (False, "  class A:|    def a(self):|      one|t   def b(self):|t     two|+     three"),
        (False, "  def a():|    if x:|      one|t def b():|t   if x:|t     two|+     three"),
        (False, "t def b(x):|r def c(x):|-   return 1|+   return 2"),
        (True, "t def b(x: T):|r def b(x):|-   return 1|+   return 2"),
        (False, "  [a]|  x = 1|t [b]|t y = 1|+ z = 1"),
        # A decorator stays on its function.
        (True, "  import a|+ def b():|+   two|r @cached|  def c():|    three"),
        (False, "  import a|+ @cached|t def b():|t   two|  def c():|    three"),
        (True, "  import a|r def b():|r   two|+ @cached|  def c():|    three"),
        # The branch has another indentation, or other line ends.
        (False, "  def a():|+     check()|t     go()|r   go()"),
        (False, "t one|r one\r|+ fix|t two|r two\r"),
    ],
)
async def test_lines_go_into_their_own_block(adapted, fits, marked):
    *sides, result = versions(marked)
    found = await adapted(*({"f": each} for each in sides))
    assert (found and found[0]["f"]) == (result if fits else None)


async def test_the_neighbours_are_shown_in_their_order(adapted):
    *sides, _ = versions("  one|t two = 2|r two = 1|- old|+ new|  three")
    _, altered = await adapted(*({"f": each} for each in sides))
    assert "\n one\n-two = 2\n+two = 1\n" in altered.difference


OLD = "|  ## 1.0.0|  - first"


@pytest.mark.parametrize(
    ("fits", "marked"),
    [
        (True, "  # Changelog|  ## Unreleased|t - feature|+ - fix" + OLD),
        (True, "t ## 1.1.0 (TBD)|r ## [1.0.1] - unreleased|t - feature|r - other|+ - fix" + OLD),
        (
            True,
            "  ## Unreleased|r ### Fixed|r - old|> |  ### Added|  - a|t ### Fixed|t - b|+ - fix"
            + OLD,
        ),
        (True, "  News|  ====|t 2.0|t ---|r Unreleased|r ----------|t * big|+ * fix|  1.0|  ---"),
        (True, "  # Changelog|+ ## Unreleased|+ - fix|r ## 1.0.1|r - patch" + OLD),
        # There is no such section, or it has been released since.
        (False, "  # Changelog|t ## Unreleased|t - feature|+ - fix" + OLD),
        (False, "t ## Unreleased|r ## 1.0.1|  - a|  - b|  - c|+ - fix" + OLD),
        (False, "t Unreleased|t * feature|+ * fix|  Version 1.0.0 (2024-01-01)|  * first"),
        (False, "  ## Unreleased|  ### Added|  - a|t ### Fixed|t - b|+ - fix" + OLD),
        (False, "  # Changelog|+ ## Unreleased|+ - fix|r ## Unreleased|r - patch" + OLD),
        (False, "t ## Unreleased|t ### Dev|t - a|+ - fix|  ## 1.0.0|  ### Dev|  - first"),
        (False, "t ## May 2024|t ### Fixed|t - a|+ - fix|  ## May 2023|  ### Fixed|  - first"),
        (False, "t ## 2024-06-01|t - a|+ - fix|  ## 2024-05-01|  - first"),
        (False, "t ## Unreleased|r ## 1.0.1|  - a|- - b|+ - b.|+ - fix" + OLD),
        # The branch has the entry in another place.
        (False, "  ## Unreleased|r - fix|  - a|  - b|+ - fix" + OLD),
    ],
)
async def test_an_entry_goes_into_its_section_or_is_left_out(adapted, fits, marked):
    *sides, result = versions(marked)
    code = versions("t feature|+ fix|  end")
    made, altered = await adapted(
        *({"CHANGELOG.md": notes, "f": text} for notes, text in zip(sides, code, strict=False))
    )
    assert made["CHANGELOG.md"] == (result if fits else sides[2])
    assert altered.left_out == (() if fits else ("CHANGELOG.md",))
