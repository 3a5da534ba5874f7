"""Globs mean what they do in wcmatch, and no pattern can make one name take long."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wcmatch import glob

from bot.config.globs import escape, matches, prefixes
from tests.support import configure, merged

FLAGS = glob.GLOBSTAR | glob.EXTGLOB | glob.DOTGLOB | glob.NEGATE | glob.NEGATEALL

atoms = st.sampled_from([*"ab1B?", "a*", "[ab]", "[!a]", "[0-9]", "[[:digit:]]", "[]a]", r"\*"])
words = st.recursive(
    st.lists(atoms, min_size=1, max_size=3).map("".join),
    lambda inner: st.builds(
        lambda before, kind, choices, after: f"{before}{kind}({'|'.join(choices)}){after}",
        st.sampled_from(["", "a"]),
        st.sampled_from("@?*+"),
        st.lists(inner, min_size=1, max_size=2),
        st.sampled_from(["", "b", "*"]),
    ),
    max_leaves=3,
)
patterns = st.builds(
    lambda sign, parts: sign + "/".join(parts),
    st.sampled_from(["", "", "!"]),
    st.lists(words | st.sampled_from(["**", "*", "*b"]), min_size=1, max_size=3),
)
names = st.lists(st.text("aabB1*", min_size=1, max_size=3), min_size=1, max_size=3).map("/".join)


@settings(max_examples=300)
@given(st.lists(patterns, min_size=1, max_size=2), st.lists(names, min_size=8), st.booleans())
def test_it_agrees_with_wcmatch(patterns, names, ignore_case):
    theirs = glob.compile(patterns, flags=FLAGS | (glob.IGNORECASE * ignore_case))
    for name in names:
        assert matches(name, tuple(patterns), ignore_case=ignore_case) == theirs.match(name), name


@settings(max_examples=300)
@given(st.lists(patterns, min_size=1, max_size=3).map(tuple), st.lists(names, min_size=20))
def test_every_name_that_fits_has_one_of_the_prefixes(patterns, names):
    for name in names:
        assert name.startswith(prefixes(patterns)) or not matches(name, patterns)


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (("@(release|lts)/*", "!main"), {"release/", "lts/"}),
        (("v[12].*",), {"v1.", "v2."}),
        (("*-stable",), {""}),
        (("!main",), {""}),
    ],
)
def test_prefixes_are_as_long_as_the_patterns_allow(patterns, expected):
    assert set(prefixes(patterns)) == expected


@given(st.text("a!*?[]()|@+\\/", min_size=1))
def test_an_escaped_name_matches_only_itself(name):
    assert matches(name, (escape(name),))
    assert not matches(name + "a", (escape(name),))
    assert not matches(name, ("**", "!" + escape(name)))


@pytest.mark.parametrize(
    ("pattern", "fitting"),
    [
        ("+(+([0-9])?(.))", "1" * 250),
        ("*a" * 99, "a" * 250),
        ("**/a/" * 39 + "a", "a/" * 2000 + "a"),
        ("*(" * 40 + "a|aa" + ")" * 40, "a" * 250),
    ],
    ids=range(4),
)
def test_a_pattern_that_would_backtrack_for_years_gets_its_answer(pattern, fitting):
    assert (matches(fitting, (pattern,)), matches(fitting + "x", (pattern,))) == (True, False)


async def test_the_server_answers_under_such_a_pattern(bot, repo):
    configure(repo, 'picks:\n  branches: ["release/+(+([0-9])?(.))"]\n')
    answer = await bot.ask(merged(repo), f"@bot cherry-pick --onto release/{'1' * 40}x -c docs")
    assert "`release/1.0`" in answer
