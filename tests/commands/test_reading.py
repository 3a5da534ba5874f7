"""From a comment's text to the command that it means."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.commands.grammar import parse
from bot.commands.run import with_help
from bot.commands.scan import command_lines
from bot.commands.words import quote, split
from bot.runtime.messages import render
from bot.runtime.wiring import COMMANDS

CLEAN = "cherry-pick --onto release/1.0 -c docs"
ALL = with_help(COMMANDS)


def lines(body):
    found = (parse(text, ALL) for _, text in command_lines(body, {"bot", "pickwick"}))
    return [line for line in found if line]


@pytest.mark.parametrize(
    "body",
    [
        "@bot cherry-pick --into release/1.0 -c docs",
        "@bot cherry-pick --onto=release/1.0 -c=docs",
        '@bot cherry-pick --onto="release/1.0" --classification docs',
        "@bot cherry-pick -c docs --onto release/1.0",
        "  @bot   cherry-pick \t--onto   release/1.0  -c  docs  ",
        "@Bot Cherry-Pick --ONTO release/1.0 -C docs",
        "@pickwick[bot] cherry-pick --onto release/1.0 -c docs",
        "@bot, please cherry pick --onto release/1.0 -c docs thanks!",
        "@bot: cherrypick --onto release/1.0 -c docs.",
        "@bot cherry‑pick —onto “release/1.0” –c ‘docs’.",
        "@bot\u00a0cherry-pick\u00a0--onto\u00a0release/1.0\u200b -c docs",
        "\ufeff@bot cherry-pick --onto `release/1.0` -c {docs}",
        "@bot backport --onto release/1.0, release/1.0 --onto release/1.0 -c docs -c docs",
        "Needed for the release.\r\n\r\n@bot cherry-pick --onto release/1.0 -c docs\r\nThanks",
        "Needed.\r@bot cherry-pick --onto release/1.0 -c docs\r",
        "@bot cherry-pick --onto release/1.0 -c docs\n-- \nSent from a phone",
        "@bot cherry-pick --onto release/1.0 -c docs\n\nOn Monday, it wrote:\n> @bot help",
        "@bot cherry-pick --onto release/1.0 -c docs\n\n"
        "-----Original Message-----\nFrom: someone\n\n@bot help",
        "> a quote\n\n@bot cherry-pick --onto release/1.0 -c docs",
        "- a list\n@bot cherry-pick --onto release/1.0 -c docs",
        "```\ncode\n```\n@bot cherry-pick --onto release/1.0 -c docs",
        '<img src="x.png">\n@bot cherry-pick --onto release/1.0 -c docs',
        "A stray ` and a `<!--`\n\n@bot cherry-pick --onto release/1.0 -c docs <!-- why -->",
    ],
)
def test_means_the_clean_form(body):
    (line,) = lines(body)
    assert (line.written(), line.problems, line.unbalanced) == (CLEAN, [], False)


@pytest.mark.parametrize(
    "body",
    [
        "@bot thanks!",
        "@bot hello",
        "@bot not now",
        "@bot",
        "@bot merge -f 'it is for another bot'",
        f"You could ask @bot {CLEAN}",
        f"@botany {CLEAN}",
        f"@bot/team {CLEAN}",
        f"> @bot {CLEAN}",
        f"> They said\n@bot {CLEAN}",
        f"`@bot {CLEAN}`",
        f"Try `\n@bot {CLEAN}\n`",
        f"```\n@bot {CLEAN}\n```",
        f"~~~sh\n@bot {CLEAN}",
        f"- step\n  ```\n  @bot {CLEAN}\n  ```",
        f"    @bot {CLEAN}",
        f"\t@bot {CLEAN}",
        f"<!--\n@bot {CLEAN}\n-->",
        f"<!--\n\n@bot {CLEAN}",
        f"<!-- x -->@bot {CLEAN}",
        f"text <!--\n@bot {CLEAN}\n--> more",
        f"<details>\n<!--\n\n@bot {CLEAN}\n\n--></details>",
        f"<pre>\n@bot {CLEAN}\n</pre>",
        f"<blockquote>\n\n@bot {CLEAN}\n\n</blockquote>",
    ],
)
def test_is_no_command(body):
    assert lines(body) == []


@pytest.mark.parametrize(
    ("text", "kind", "corrected"),
    [
        ("chery-pick --onto release/1.0 -c docs", "unknown_command", CLEAN),
        ("cherry-pick --ont release/1.0 -c docs", "unknown_option", CLEAN),
        ("cherry-pick --onto release/1.0 -c docs --force", "unknown_option", CLEAN),
        ("cherry-pick --onto release/1.0 -c docs -c critical", "given_twice", CLEAN),
        ("cherry-pick --onto release/1.0 -c docs if you can", "extra_words", CLEAN),
        ("cherry-pick this to release/1.0 -c docs", "extra_words", CLEAN),
        ("cherry-pick -c docs --onto", "no_value", "cherry-pick -c docs"),
        ("cherry-pick --onto " + "x" * 1000, "too_long", "cherry-pick"),
    ],
)
def test_a_slip_is_named_and_corrected(text, kind, corrected):
    line = parse(text, ALL)
    assert [problem.kind for problem in line.problems] == [kind]
    assert line.written() == corrected
    assert render("commands/messages:problems", "bot", line=line).startswith("**Nothing was done")


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("48", "48"),
        ("#48, #49", "#48, #49"),
        (
            "https://example.com/acme/widgets/issues/48",
            "https://example.com/acme/widgets/issues/48",
        ),
        ('"the --nightly job"', "the --nightly job"),
        ("the user's nightly job", "the user's nightly job"),
        ("'the user's crash'", "the user's crash"),
    ],
)
def test_free_text_is_kept(typed, kept):
    line = parse(f"cherry-pick --fixes {typed} --onto release/1.0", ALL)
    assert [values for option, values in line.values.items()] == [[kept], ["release/1.0"]]


_PIECES = st.sampled_from(
    [
        *("@bot ", "cherry-pick ", "label ", "help ", "--onto", "-c", "--fixes ", "--with "),
        *("\n", "\r\n", "\n\n", " ", "=", ",", '"', "'", "“", "`", "```", "> ", "- ", "    "),
        *("<!--", "-->", "<pre>", "—", "release/1.0", "#", "\\", "\x00", "{", "}", "ß", "İ", "²"),
    ]
)


@settings(max_examples=400)
@given(st.lists(_PIECES | st.text(max_size=4), max_size=25).map("".join))
def test_any_text_is_read_without_a_crash_and_any_slip_can_be_told(text):
    for line in lines("@bot cherry-pick " + text) + lines(text):
        assert parse(line.written(), ALL).command is line.command
        if line.problems:
            assert "```\n@bot " in render("commands/messages:problems", "bot", line=line)


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"], exclude_characters="`")))
def test_a_quoted_value_comes_back_whole(value):
    value = value.strip()
    (word,) = split(quote(value)).words
    assert (word.text, word.is_flag) == (value, False)


@pytest.mark.parametrize(
    "unit", ["`", "<!--", "> ", "- ", "`` ` ", "<pre ", "\n ", '" ', "@bot \n", "\n"]
)
def test_the_longest_comment_is_read_whatever_it_repeats(unit):
    body = f"@bot {CLEAN}\n\nx ` <!--\n{'_' * 20}" + unit * (65_000 // len(unit))
    assert lines(body)[0].written() == CLEAN


def test_only_the_first_of_many_mistakes_are_looked_at():
    line = parse("cherry-pick --onto release/1.0" + " --x" * 200, ALL)
    assert len(line.problems) == 10
