"""Whatever people write comes out of a Markdown parser as the same text."""

import re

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
