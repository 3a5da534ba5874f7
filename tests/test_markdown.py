"""Whatever people write comes out of a Markdown parser as the same text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot import markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_PIECES = [*"`*_[]()<>|~&#!\\@-+= \n\r\t", "a", "1.", "1)", "&lt;", "<!--", "-->", "@team", "```"]
texts = st.lists(st.sampled_from(_PIECES), min_size=1).map("".join)


def inline(document):
    return [child for token in PARSER.parse(document) for child in token.children or []]


def squeezed(text):
    return "".join(text.replace("\u200b", "").split())


@settings(max_examples=400)
@given(texts)
def test_text_is_one_plain_paragraph_that_pings_nobody(value):
    document = f"{markdown.text(value)} end"
    assert [token.type for token in PARSER.parse(document)][::2] == [
        "paragraph_open",
        "paragraph_close",
    ]
    (token,) = inline(document)
    assert (token.type, squeezed(token.content)) == ("text", squeezed(value) + "end")
    assert not re.search(r"@\w", token.content)


@given(texts)
def test_a_table_keeps_its_cells(value):
    row = f"| {markdown.text(value)} | {markdown.cell(value)} | end |"
    *_, cell, end = inline(f"| a | b | c |\n|-|-|-|\n{row}")
    assert (cell.type, end.content) == ("code_inline", "end")


@given(texts)
def test_code_and_fences_hold_all_of_it(value):
    _, span = inline(f"a {markdown.code(value)}")
    (block,) = PARSER.parse(markdown.fence(value))
    assert (span.type, block.type) == ("code_inline", "fence")
    assert squeezed(span.content) == squeezed(block.content) == squeezed(value)


def test_links_lead_only_to_the_web():
    assert markdown.link("a]", "https://example.com/a b)") == r"[a\]](https://example.com/a%20b%29)"
    assert markdown.link("a", "javascript:alert(1)") == "a"


_TITLE_PIECES = [*_PIECES, "#1", "GH-1", "www.", "https://a.test/", "https://github.com/a/b/pull/1"]
titles = st.lists(st.sampled_from(_TITLE_PIECES), min_size=1).map("".join)


@settings(max_examples=400)
@given(titles)
def test_a_title_has_only_text_code_and_addresses_and_names_no_thread(value):
    row = f"| {markdown.title(value, in_table=True)} | end |"
    *tokens, end = inline(f"| | |\n|-|-|\n{row}")
    assert end.content == "end"
    for before, token in zip([end, *tokens], tokens, strict=False):
        assert token.type in ("text", "code_inline", "link_open", "link_close")
        if token.type == "link_open":
            assert token.markup == "autolink"
            assert not token.attrs["href"].startswith("https://github.com/a/b/pull/1")
        elif token.type == "text" and before.type != "link_open":
            assert not re.search(r"@\w|#1|\bGH-1|\bhttps://\w", token.content)


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("Fix `a_b*` in *c*", "Fix <code>a_b*</code> in *c*"),
        ("``a`b`` and a lone `", "<code>a`b</code> and a lone `"),
        ("(https://a.test/~b?c&d_).", "([https://a.test/~b?c&amp;d_])."),
        ("See https://a.test/b_(c), too", "See [https://a.test/b_%28c%29], too"),
        ("See https://a.test/lo…", "See <code>https://a.test/lo…</code>"),
        ("#12, GH-13, a/b#14", "#\u200b12, GH-\u200b13, a/b#\u200b14"),
        ("https://github.com/a/b/pull/1", "[https://redirect.github.com/a/b/pull/1]"),
        ("https://git.test/a/b/issues/1", "<code>https://git.test/a/b/issues/1</code>"),
    ],
)
def test_how_a_title_shows(typed, shown):
    html = PARSER.renderInline(str(markdown.title(typed)))
    assert re.sub(r'<a href="(.*?)">.*?</a>', r"[\1]", html) == shown


@given(titles)
def test_a_bare_name_is_plain_text_as_it_stands(value):
    line = f"Co-authored-by: {markdown.bare_name(value)} end"
    assert [(token.type, token.content) for token in inline(line)] == [("text", line)]
    assert not re.search(r"@|#1|GH-1|www\.|://", line)
