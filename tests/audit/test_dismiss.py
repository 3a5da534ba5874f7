"""An audit that can come out clean, with advice that is true when it is given."""

import json
import re

import pytest

from tests.cases.acts import cli
from tests.ci.support import fails, passes
from tests.support import PICK, configure, merged, offered, open_tracker, picks_of
from tests.tracker.boards import BRANCH, by_hand, picked, ref, rows


def lines(reply):
    return [line.partition(" ")[2] for line in offered(reply)]


@pytest.mark.slow
async def test_dismissals_last_and_the_config_has_them_for_the_command_line(bot, gh, repo):
    tracker = open_tracker(repo)
    with gh.silent():
        bug, done = repo.open_issue("A bug"), repo.open_issue("Done")
        done.close()
        later = merged(repo, "Planned", {"b": "1"})
        for thread in (tracker, bug, done, later):
            thread.set_milestone("1.0")
    source, pick = await picked(bot, repo)
    pick.merge()
    source.revert().merge()
    reply = await bot.ask(tracker, "@bot audit")
    assert "3 findings to fix" in reply
    assert f"### Open issues in the milestone\n\n- A bug ({ref(bug)})\n\n" in reply

    repo.grant("triager", "triage")
    assert "write" in await bot.ask(tracker, f"@bot dismiss {ref(bug)} No", by="triager")
    assert "no finding for #99" in await bot.ask(tracker, "@bot dismiss 99 A slip")
    assert lines(await bot.ask(tracker, "@bot dismiss it")) == ["audit"]
    (line,) = offered(await bot.ask(tracker, f"@bot dismiss {bug.html_url}"))
    assert "2 findings left" in await bot.ask(tracker, line)
    await bot.ask(tracker, f"@bot dismiss {ref(later)}: it's for @team, later")
    reply = await bot.ask(tracker, f"@bot dismiss {ref(pick)} - Users rely on it: see #1")
    assert "nothing left to fix" in reply
    (snippet,) = re.findall(r"(?s)```yaml\n(.*)```", reply)
    assert "No longer dismissed" in await bot.ask(tracker, f"@bot dismiss {bug.number} --undo")

    tracker.close()
    await bot.restart(wipe=True)
    reply = await bot.ask(open_tracker(repo, "[v1.0] Again"), "@bot audit")
    assert "1 finding to fix" in reply
    assert f"- Planned ({ref(later)}), by maintainer: it's for @&#8203;team, later\n" in reply

    # Other news of a PR is another finding.
    await bot.ask(later, PICK)
    assert "2 findings to fix" in await bot.ask(tracker, "@bot audit")

    assert (await cli("audit", BRANCH, "-C", str(repo.path))).exit_code == 1
    configure(repo, f"{snippet}      {bug.number}: Next time\n")
    result = await cli("audit", BRANCH, "-C", str(repo.path), "--json")
    reasons = [each["dismissed"] for each in json.loads(result.stdout)["findings"]]
    assert (result.exit_code, reasons) == (0, ["Users rely on it: see #1"])
    assert "in the config: Next time" in await bot.ask(tracker, "@bot audit")


@pytest.mark.slow
async def test_advice_follows_the_branch_and_the_phase(bot, gh, repo):
    tracker = open_tracker(repo)
    first = merged(repo)
    steps = [("Step", {"app.py": "x = 3\n"}), ("Last step", {"new.py": "y\n"})]
    second = merged(repo, "Builds on it", commits=steps, method="rebase")
    await bot.ask(second, PICK)
    await bot.ask(tracker, "@bot phase closed")
    refused = merged(repo, "Refused", {"c": "1"})
    await bot.ask(refused, PICK)
    plain = PICK.partition(" ")[2]
    reply = await bot.ask(tracker, "@bot audit")
    assert lines(reply) == [f"{plain} --draft --exception", f"{plain} --exception"]

    # Unheard, so that nothing runs again by itself.
    with gh.silent():
        repo.commit(BRANCH, {"app.py": "x = 2\n"}, f"Backport of {ref(first)}")
        configure(repo, "releases: {phases: {closed: {}}}")
    reply = await bot.ask(tracker, "@bot audit")
    assert "had a conflict, but applies now" in reply
    assert "refused by an earlier phase" in reply
    assert lines(reply) == [plain, plain, f"cherry-pick {ref(second)} {ref(refused)} -c critical"]
    assert reply.endswith("-c critical\n```")


async def test_an_open_pull_that_comes_to_conflict_needs_a_person(bot, gh, repo):
    tracker = open_tracker(repo)
    _, pick = await picked(bot, repo)
    hand, apart = by_hand(repo, "By hand", files={"app.py": "x = 5\n"}), by_hand(repo, "Apart")
    await bot.settle()
    with gh.silent():
        repo.commit(BRANCH, {"app.py": "x = 'pinned'\n"}, "Pin x")
    await bot.ask(tracker, "@bot refresh")
    states = {row.pick: row.state for row in rows(tracker)}
    assert [states[ref(each)] for each in (pick, hand, apart)] == ["conflict", "conflict", "open"]
    reply = await bot.ask(tracker, "@bot audit")
    assert "gh pr merge" not in reply
    assert f"gh pr checkout {hand.html_url}" in reply
    assert f"({ref(pick)}) is still open, but now conflicts" in reply
    assert (lines(reply), picks_of(repo)) == ([PICK.partition(" ")[2]], [pick])


@pytest.mark.slow
async def test_no_merge_is_advised_before_ci_and_approval_and_no_needless_exception(bot, repo):
    configure(repo, "releases: {phases: {last: {require_approval: true, require_fixes: true}}}")
    tracker, closes = open_tracker(repo), f"Fixes {ref(repo.open_issue('A bug'))}"
    sources = [merged(repo, name, {name: "1"}, body=closes) for name in "abc"]
    sources[2].set_milestone("1.0")
    await bot.ask(tracker, f"@bot cherry-pick {ref(sources[0])} {ref(sources[1])} -c critical")
    red, green = picks_of(repo)
    passes(repo, BRANCH, "unit")
    fails(repo, red.head_sha, "unit")
    reply = await bot.ask(tracker, "@bot audit")
    assert f"gh pr checks {red.html_url}" in reply
    assert "gh pr merge" not in reply
    assert lines(reply) == ["approve", PICK.partition(" ")[2]]
    await bot.ask(green, offered(reply)[0])
    assert f"gh pr merge {green.html_url}" in await bot.ask(tracker, "@bot audit")


@pytest.mark.slow
async def test_a_missing_fix_is_rejected_for_the_branch_that_lacks_it(bot, repo):
    tracker = open_tracker(repo)
    repo.branch("release/1.1")
    source, pick = await picked(bot, repo)
    pick.merge()
    assert "but not in `release/1.1`" in await bot.ask(tracker, "@bot audit")
    await bot.ask(source, "@bot reject Too late --onto release/1.1")
    await bot.restart(wipe=True)
    assert "nothing to fix" in await bot.ask(tracker, "@bot audit")
