"""What people write stays text: in a PR's body, in a commit message, and on a board."""

import pytest
from markdown_it import MarkdownIt

from bot.git import messages
from bot.history import references
from tests.support import NONE, PICK, configure, merged, open_tracker, picks_of, visible

SHA = "0123abcd" * 5


def claims(text):
    return [
        *references.closed_numbers(text),
        *references.reverted_names(f"Fix\n\n{text}"),
        *references.picked_numbers(text),
        *messages.origins(text),
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("closes #1", "Fixes: GH-1", "fix:#1", "resolved acme/widgets#1", "close #1 fix #2"),
        "closes https://github.com/acme/widgets/issues/1",
        *(f"(cherry picked from commit {SHA})", "(Cherry-picked  from commit 0123abc)"),
        *(f"This reverts commit {SHA}.", "Reverts #1 and #2", "backport of #1, #2"),
    ],
)
def test_no_claim_is_left_and_no_reference_is_lost(text):
    safe = references.without_claims(text)
    assert claims(text)
    assert (claims(safe), safe.replace('"', "")) == ([], text)


async def test_a_pick_squashed_with_its_body_claims_and_closes_nothing_else(bot, repo):
    issue = repo.open_issue("Still broken")
    other = repo.open_pull("Another fix", files={"b.py": "b\n"}, labels=[NONE])
    words = f"closes #{issue.number} (cherry picked from commit {other.merge('squash')})"
    source = repo.open_pull("Fix", files={"a.py": "a\n"}, labels=[NONE])
    landed = source.merge("squash", message=f"Fix\n\nCo-authored-by: {words} <a@example.org>")
    source.edit(title=f"Now {words}")
    await bot.ask(source, f'{PICK} --fixes "{words} fixes {issue.html_url}"')
    (pick,) = picks_of(repo)
    message = f"{pick.title}\n\n{pick.body}"
    assert claims(message) == [landed]
    pick.merge("squash", message=message)
    assert "**Picked onto" in await bot.ask(other, PICK)


async def test_a_path_in_a_drafts_body_closes_nothing(bot, repo):
    repo.commit("release/1.0", {"closes #1": "theirs\n"}, "Add it here")
    await bot.ask(merged(repo, files={"closes #1": "ours\n"}), f"{PICK} --draft")
    (pick,) = picks_of(repo)
    assert "closes" in pick.body
    assert references.closed_numbers(pick.body) == []


async def test_a_co_authors_name_is_text(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    pull.merge("squash", message="Fix\n\nCo-authored-by: ![x]@(/a.png) <a@example.org>")
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert "Co-authored-by: !x(/a.png) <a@example.org>" in pick.body
    assert "<img" not in MarkdownIt().render(pick.body)


async def test_a_title_on_the_board_keeps_its_code_and_its_link(bot, repo):
    tracker = open_tracker(repo)
    await bot.ask(merged(repo, "Fix `a|b` after #12: https://a.test/~b?c&d"), PICK)
    (board,) = (visible(c.body) for c in tracker.bot_comments if "### Board" in c.body)
    link = "https://a.test/~b?c&amp;d"
    shown = f'<td>Fix <code>a|b</code> after #\u200b12: <a href="{link}">{link}</a></td>'
    assert shown in MarkdownIt().enable("table").render(board)


async def test_a_mistake_in_the_config_is_told_in_plain_words(bot, repo):
    configure(repo, 'releases:\n  tracker_label: ""\n')
    answer = await bot.ask(merged(repo), PICK)
    assert "line 2: releases.tracker_label: it cannot be empty" in answer
