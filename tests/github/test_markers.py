from hypothesis import given
from hypothesis import strategies as st

from bot.domain.pick_pulls import marker_line
from bot.domain.picks import Pick, Source
from bot.domain.requests import Request
from bot.github import markers

FORMAT_1_COMMENT = 'Hello\n\n<!-- pickwick:1 {"subject":"label-nag","digest":"185f8db32271"} -->'
FORMAT_1_PICK = (
    '<!-- pickwick:1 {"subject":"pick","data":{"source":12,"target":"release/1.0",'
    '"request":{"user":"maintainer","category":"docs"},"pushed":["abc"],'
    '"sources":[{"commit":"def","number":12}]}} -->'
)


def test_format_1_is_what_is_written_and_read():
    assert markers.mark("Hello", "label-nag") == FORMAT_1_COMMENT
    assert markers.read(FORMAT_1_COMMENT).subject == "label-nag"
    request = Request("maintainer", "docs")
    pick = Pick(12, "release/1.0", request, pushed=["abc"], sources=[Source("def", 12)])
    assert marker_line(pick) == FORMAT_1_PICK


@given(
    st.lists(st.sampled_from(["-->", "--", "<!--", "@a", "\n", "\\", '"']) | st.text()).map("".join)
)
def test_any_data_stays_inside_its_marker(data):
    body = markers.mark(f"```\n{FORMAT_1_PICK}\n```", "subject", data)
    assert markers.read(body).data == data
    assert not set("<>@") & set(body.split("\n")[-1][4:-3])


def test_an_edit_shows_but_githubs_own_line_ends_do_not():
    assert not markers.was_edited(FORMAT_1_COMMENT.replace("\n", "\r\n") + "\r\n")
    for edited in (
        FORMAT_1_COMMENT + "\nmerged",
        FORMAT_1_COMMENT + " merged",
        "x" + FORMAT_1_COMMENT,
    ):
        assert markers.was_edited(edited)
        assert markers.read(edited).subject == "label-nag"
