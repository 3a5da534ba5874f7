"""The habits of other bots, as config."""

import pytest

from bot.config.model import Config
from bot.config.parse import ConfigError, parse_yaml
from bot.config.picks import Picks
from tests.support import CONFIG, FIDELITY, NONE, PICK, configure, merged, open_tracker, visible
from tests.tracker.boards import rows

DECISION = "Backport decision"
TEMPLATES = """
picks:
  branches: ["release/*", "**/*.0", "*.0"]
  title: "{title} (backport #{number}) [{branch}]"
  branch_name: backport-{number}-to-{branch}
  body: "Backport of #{number}, by @{author}: {title}"
  add_labels: [backport]
  copy_milestone: true
  copy_reviewers: true
"""


def own(repo):
    return [pull for pull in repo.pulls if pull.base != "main"]


async def test_templates_and_a_pick_that_outlives_them_and_the_database(bot, gh, repo):
    configure(repo, TEMPLATES)
    tracker = open_tracker(repo)
    source = repo.open_pull("fix: {branch} <b>", files={"app.py": "x = 2\n"}, labels=[NONE])
    source.set_milestone("1.0.1")
    source.review("Good", state="APPROVED", by="maintainer")
    source.review("Me too", state="APPROVED", by="stranger")
    source.merge("squash")
    assert "could not" not in await bot.ask(source, PICK)
    (pick,), number = own(repo), source.number
    assert pick.title == f"fix: {{branch}} <b> (backport #{number}) [release/1.0]"
    assert pick.head == f"backport-{number}-to-release/1.0"
    extra = f"Backport of #{number}, by @{source.author}: fix: {{branch}} &lt;b&gt;"
    assert f"\n\n{extra}\n\n(cherry picked from commit " in visible(pick.body)
    assert (set(pick.labels), pick.milestone.title) == ({NONE, "backport"}, "1.0.1")
    assert pick.requested_reviewers == ["maintainer"]
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"
    assert "is not a release branch" in await bot.ask(
        source, PICK.replace("release/1.0", pick.head)
    )

    # Not even a reply is left to say that the PR exists.
    with gh.silent():
        configure(repo, "picks:\n  branch_name: bp/{branch}/{number}\n")
        for comment in list(source.comments):
            comment.delete()
    gh.clock.skip(120)
    await bot.restart(wipe=True)
    assert pick.html_url in await bot.ask(source, PICK)
    assert own(repo) == [pick]
    await bot.ask(tracker, "@bot refresh")
    assert len(rows(tracker)) == 1
    assert "(backport" not in str(rows(tracker))

    await bot.restart(wipe=True)
    pick.merge("squash")
    await bot.settle()
    assert repo.tip(pick.head) is None

    # While the database lasts, it needs no marker either.
    second = merged(repo, "Second", {"b.py": "1\n"})
    await bot.ask(second, PICK)
    pick = own(repo)[-1]
    assert (pick.head, pick.title) == (f"bp/release/1.0/{second.number}", "[release/1.0] Second")
    pick.edit(body="Mine", by="maintainer")
    pick.close()
    await bot.settle()
    assert "closed without merging" in second.bot_comments[-1].body


async def test_slash_commands_are_off_until_the_config_has_them(bot, gh, repo):
    repo.branch("release/2.0")
    configure(repo, "labels: {mode: off}")
    ignored = merged(repo)
    await bot.settle()
    calls = len(gh.api_calls)
    assert await bot.ask(ignored, "/backport release/1.0") == ""
    assert len(gh.api_calls) == calls

    configure(repo, "picks: {slash_commands: true}")
    source = merged(repo, "Other", {"b.py": "1\n"})
    assert await bot.ask(source, "> /backport release/1.0\n\n`/backport x`\n/backporting") == ""
    assert "Not" in await bot.ask(source, "/backport release/1.0", by="stranger")
    assert own(repo) == []
    await bot.ask(source, "Thanks!\r\n/Backport to release/1.0, release/2.0")
    assert sorted(pull.base for pull in own(repo)) == ["release/1.0", "release/2.0"]

    waiting = repo.open_pull("Later", files={"c.py": "1\n"}, labels=[NONE])
    assert "Waiting" in await bot.ask(waiting, "/cherry-pick release/2.0 -c docs")
    await bot.restart(wipe=True)
    waiting.merge("squash")
    await bot.settle()
    assert own(repo)[-1].title == "[release/2.0] Later"

    with gh.silent():
        labelled = merged(repo, "Third", {"d.py": "1\n"}, labels=[NONE, "cherry-pick: release/1.0"])
    await bot.ask(labelled, "/backport")
    assert [pull.title for pull in own(repo)[3:]] == ["[release/1.0] Third"]


@pytest.mark.slow
@pytest.mark.parametrize("wipe", [False, True])
async def test_a_new_rule_makes_no_request_of_what_another_bot_was_asked(bot, gh, repo, wipe):
    repo.branch("release/2.0")
    rules = "picks: {slash_commands: true, label_branches: {lts: [release/1.0]}}"
    change = repo.open_pull("Move to Pickwick", files={CONFIG: rules}, labels=[NONE])
    gh.clock.skip(60)
    slashed, labelled = merged(repo), merged(repo, "Old", {"b.py": "1\n"}, labels=[NONE, "lts"])
    await bot.ask(slashed, "/backport release/1.0")
    gh.clock.skip(60)
    change.merge("merge")
    await bot.settle()
    gh.clock.skip(60)
    with gh.silent():
        merged(repo, "By label", {"c.py": "1\n"}, labels=[NONE, "lts"])
        merged(repo, "By slash", {"d.py": "1\n"}).comment("/backport release/1.0", by="maintainer")
    gh.clock.skip(60)
    with gh.silent():
        configure(repo, rules.replace("1.0]", "1.0, release/2.0]"))
    await bot.restart(wipe=wipe)
    await bot.ask(slashed, "@bot help")
    await bot.ask(labelled, "@bot help")
    await bot.sweep()
    titles = sorted(pull.title for pull in own(repo))
    assert titles == ["[release/1.0] By label", "[release/1.0] By slash"]


async def test_a_persons_branch_with_the_templates_name_stays_theirs(bot, repo):
    configure(repo, TEMPLATES)
    source = merged(repo)
    name = f"backport-{source.number}-to-release/1.0"
    theirs = repo.open_pull(
        "Mine", base="release/1.0", head=name, files={"app.py": "x = 3\n"}, by="maintainer"
    )
    assert theirs.html_url in await bot.ask(source, PICK)
    theirs.merge("squash")
    await bot.ask(source, PICK)
    assert theirs.merged
    assert repo.tip(name)


def test_a_label_that_only_starts_like_a_request_is_none():
    asked = Picks(request_label="backport {branch}").requested_branches
    assert asked("Backport  1.x") == ["1.x"]
    assert asked("backported") == asked("backport-failed") == []
    assert Picks().requested_branches("cherry-pick:1.x") == ["1.x"]


async def test_the_decision_check_on_rerun_and_in_a_merge_queue(bot, gh, repo):
    configure(repo, "picks: {require_decision: true}")
    pull = repo.open_pull("Fix", labels=[NONE], fork=True)
    await bot.settle()
    repo.check(pull.head_sha, DECISION).rerequest()
    await bot.settle()
    assert repo.check(pull.head_sha, DECISION).conclusion == "failure"
    with gh.silent():
        pull.label("no backport")
    repo.check(pull.head_sha, DECISION).suite.rerequest()
    await bot.settle()
    assert repo.check(pull.head_sha, DECISION).conclusion == "success"

    group = pull.enqueue()
    await bot.settle()
    first = repo.check(group, DECISION)
    first.rerequest()
    await bot.settle()
    again = repo.check(group, DECISION)
    assert (again.id > first.id, again.conclusion) == (True, "success")


async def test_labels_for_branches_and_status_labels(bot, gh, repo):
    repo.branch("release/2.0")
    repo.commit("release/2.0", {"app.py": "x = 9\n"}, "Pin it")
    configure(
        repo,
        """
picks:
  label_branches:
    backport-{version}: release/{version}
    backport-all: [release/1.0, release/2.0]
  status_labels:
    open: backport-open
    merged: "backported to {branch}"
    needs_person: backport-failed
""",
    )
    source = repo.open_pull("Fix", files={"app.py": "x = 2\n"}, labels=[NONE, "backport-later"])
    source.label("backport-1.0", "backport-all")
    await bot.settle()
    source.unlabel("backport-1.0")
    await bot.settle()
    source.merge("squash")
    await bot.settle()
    (pick,) = own(repo)
    theirs = {NONE, "backport-later", "backport-all"}
    assert set(source.labels) - theirs == {"backport-open", "backport-failed"}
    assert not any("later" in comment.body for comment in source.bot_comments)

    await bot.restart(wipe=True)
    pick.merge("squash")
    await bot.settle()
    assert set(source.labels) - theirs == {"backported to release/1.0", "backport-failed"}
    await bot.ask(source, "@bot cancel")
    assert set(source.labels) == theirs | {"backported to release/1.0"}


async def test_a_decision_is_required_and_the_reply_says_whether_it_would_apply(bot, gh, repo):
    def verdict(pull):
        run = repo.check(pull.head_sha, DECISION)
        return run and run.conclusion

    repo.commit("release/1.0", {"app.py": "x = 9\n"}, "Pin it")
    pull = repo.open_pull("Fix", files={"b.py": "1\n"}, labels=[NONE])
    await bot.settle()
    assert verdict(pull) is None
    configure(repo, "picks: {require_decision: true}")
    to_release = repo.open_pull("Bump", base="release/1.0", files={"v": "1\n"}, labels=[NONE])
    await bot.settle()
    assert (verdict(pull), verdict(to_release)) == ("failure", None)
    for change, expected in ((pull.label, "success"), (pull.unlabel, "failure")):
        change("No Backport")
        await bot.settle()
        assert verdict(pull) == expected

    assert "As it is now, it applies cleanly." in await bot.ask(pull, PICK)
    assert verdict(pull) == "success"
    pull.push({"app.py": "x = 2\n"})
    await bot.settle()
    (reply,) = pull.bot_comments
    assert "**As it is now, it conflicts** in `app.py`." in reply.body
    await bot.restart(wipe=True)
    pull.push({"c.py": "1\n"})
    await bot.settle()
    assert verdict(pull) == "success"
    await bot.ask(pull, "@bot cancel")
    assert verdict(pull) == "failure"

    configure(repo, "picks: {require_decision: false}")
    await bot.settle()
    assert verdict(pull) == "success"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('title: "{titel}"', "unknown field {titel}"),
        ('title: "[{branch}]"', "it must have {title}"),
        ('body: "{{ number }}"', "single braces"),
        ("body: Ein Rückport of #{number}", "line 2: put quotes"),
        ("branch_name: bp-{number}", "it must have {branch}"),
        ('branch_name: "{branch}-{number}"', "starts with a word"),
        ("branch_name: a..{number}/{branch}", "a branch name"),
        ("label_branches: {'bp-{a}': 'v{b}'}", "has no field {b}"),
        ("status_labels: {open: '{branch}'}", "words of its own"),
        ("status_labels: {open: 'cherry-pick: {branch}'}", "asks for a pick"),
    ],
)
def test_a_wrong_template_is_refused_with_its_cause(text, cause):
    with pytest.raises(ConfigError) as error:
        parse_yaml(f"picks:\n  {text}".encode(), Config)
    assert cause in str(error.value)
