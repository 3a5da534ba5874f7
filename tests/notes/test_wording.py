"""Notes in a description's own words, from a clone, and with a warning of what was reverted."""

import asyncio
import json

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.notes.wording import note_in
from tests.cases.acts import RELEASE, cli, land, pick
from tests.support import offered, open_tracker

BLOCK = "Why it broke.\r\n\r\n```release-note\r\n`load()` takes bytes,\r\nsays @team.\r\n```\r\n"


@pytest.mark.parametrize(
    ("description", "note"),
    [
        (BLOCK + "Notes: not this", "`load()` takes bytes, says @team."),
        ("~~~ Release-Notes\n- One\n- Two.\n- Three\n~~~", "One; Two. Three"),
        ("<details>\n```release-note\nInside\n```\n</details>", "Inside"),
        ("```release-note\n\n```\nNotes: It is\nfaster.\nFixes #3", "It is faster."),
        ("## Summary\nText\n**Release note:** Bold", "Bold"),
        ("```release-note\nNONE\n```", "none"),
        ("Notes: no-notes", "none"),
        ("Notes: None of the files leak.", "None of the files leak."),
        ("<!--\n```release-note\nAn example\n```\n-->\nNotes: <!-- one line -->", ""),
        ("> Notes: quoted\n\n- Notes: listed\n\n```\nNotes: code\n```\nMy notes: mine", ""),
        ("Notes:\n- for the reviewer\n\nNote: one thing", ""),
        ("Notes: " + "x" * 2000, "x" * 999 + "…"),
        ("```release-note\n" + "\n" * 60_000 + "Far down", "Far down"),
    ],
    ids=range(13),
)
def test_the_note_in_a_description(description, note):
    assert note_in(description) == note


@pytest.mark.slow
async def test_a_note_follows_its_picks_and_a_draft_warns_of_a_revert(bot, gh, repo):
    repo.tag("v0.9.0", "main")
    tracker = open_tracker(repo)
    with gh.silent():
        source = land(repo, "Refactor the loader", {"a": "1\n"}, body=BLOCK)
        plain = land(repo, "Fix the leak", {"b": "1\n"})
        body = f"Backport of #{plain.number}\n\nNotes: Files are closed."
        land(repo, "Take the leak's fix", {"b": "1\n"}, base=RELEASE, body=body)
        quiet = land(repo, "Pin it", {"c": "1\n"}, base=RELEASE, labels=[], body="Notes: none")
    (await pick(bot, source)).merge("squash")

    reply = await bot.ask(tracker, "@bot notes")
    assert f"- `load()` takes bytes, says @&#8203;team. by author in #{source.number}\n" in reply
    assert f"- Files are closed. by author in #{plain.number}\n" in reply
    assert reply.endswith(f"- Marked as needing no note: #{quiet.number}")
    assert "Before you publish" not in await bot.ask(tracker, "@bot notes --draft-release")

    revert = repo.commit("main", {"b": None}, f"Undo it\n\nReverts #{plain.number}")
    reply = await bot.ask(tracker, "@bot notes --draft-release")
    assert "the release has 1 change that the trunk has reverted" in reply
    assert f"- Fix the leak in #{plain.number}, reverted by {revert[:10]}" in reply
    assert offered(reply)[-1].endswith(" audit")
    env = {"GH_TOKEN": gh.user_token("maintainer"), "GH_API_URL": gh.api_url}
    words = (repo.full_name, f"v0.9.0..{RELEASE}", "--draft-release", "--tag", "v1.0.0")
    result = await cli("notes", *words, **env)
    assert f"warning: the release has #{plain.number}, which the trunk has" in result.stderr


async def test_a_clone_gives_notes_without_a_token_and_says_what_it_cannot_know(gh, repo):
    repo.tag("v0.9.0", "main")
    source = land(repo, "Fix the leak", {"a": "1\n"}, by="contributor")
    steps = [("Start", {"b": "1\n"}), ("Finish\n\nNotes: It loads faster.", {"c": "1\n"})]
    merge = land(repo, "Speed it up", None, commits=steps, method="merge", base=RELEASE)
    origin = f"Take it\n\n(cherry picked from commit {source.merge_commit_sha})"
    repo.commit(RELEASE, {"a": "1\n"}, origin)
    pushed = repo.commit(RELEASE, {"d": "1\n"}, "Set the version")
    land(repo, "Risky", {"e": "1\n"}, base=RELEASE).revert().merge("squash")
    span, clone, calls = f"v0.9.0..{RELEASE}", ("-C", str(repo.path)), len(gh.calls)

    found = json.loads((await cli("notes", *clone, span, "--json", GH_TOKEN=None)).stdout)
    (section,) = found["sections"]
    assert [(each["number"], each["title"], each["note"]) for each in section["entries"]] == [
        (merge.number, "Speed it up", "It loads faster."),
        (source.number, "Fix the leak", None),
        (None, "Set the version", None),
    ]
    assert [each["reason"] for each in found["left_out"]] == ["merge", "reverted", "revert"]
    text = (await cli("notes", span, *clone)).stdout
    assert f"- Fix the leak by contributor in #{source.number}\n" in text
    assert f" in {pushed[:10]}\n" in text
    assert "### Not known from this clone\n\n- Labels." in text
    assert gh.calls[calls:] == []

    for words, cause in [
        (("v0.9..main",), "no tag, branch or commit 'v0.9'. Did you mean v0.9.0?"),
        (("main..v0.9.0",), "Did you mean v0.9.0..main?"),
        ((span, "--draft-release"), "needs OWNER/REPO and a token"),
        (("acme/widgets", span), "leave out OWNER/REPO"),
    ]:
        result = await asyncio.to_thread(CliRunner().invoke, app, ["notes", *clone, *words])
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr

    repo.git("branch", "-m", "main", "elsewhere")
    assert "Which branch is the trunk." in (await cli("notes", *clone, span)).stdout
