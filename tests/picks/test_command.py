"""What `cherry-pick` makes of its options, and what the PR and the entry then say."""

import pytest
from markdown_it import MarkdownIt

from bot.github import markers
from tests.support import NONE, PICK, configure, merged, offered, open_tracker, picks_of, visible


def entries(tracker):
    return [visible(c.body) for c in tracker.bot_comments if c.body.startswith("Link to landed")]


@pytest.mark.parametrize(
    "body",
    [
        "@bot cherry-pick --onto release/1.0 release/1.1 -c docs",
        "@bot cherry-pick --onto release/1.0,release/1.1 -c documentation",
        "@bot cherry-pick --onto Release/1.0 --onto origin/release/1.1 -c DOCS",
        "@bot cherry-pick --onto release/1.0 -c docs\n"
        "@bot cherry-pick --onto release/1.1 release/1.0 -c docs",
    ],
)
@pytest.mark.both_ways
async def test_each_target_once_in_one_reply(bot, repo, body):
    repo.branch("release/1.1")
    pull = merged(repo)
    reply = await bot.ask(pull, body)
    assert sorted(pick.base for pick in picks_of(repo)) == ["release/1.0", "release/1.1"]
    assert all(pick.html_url in reply and "Category: docs" in pick.body for pick in picks_of(repo))
    assert [comment.edits for comment in pull.bot_comments] == [[]]
    assert "not have this change" not in reply


async def test_targets_are_independent(bot, repo):
    repo.branch("release/1.1")
    repo.commit("release/1.1", {"app.py": "x = 9\n"}, "Pin x")
    onto = "--onto release/1.0 release/1.1 release/7.0 nonsense"
    reply = await bot.ask(merged(repo), f"@bot cherry-pick {onto} -c docs")
    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"]
    for said in ("it conflicts", "`release/7.0` and `nonsense` are not release branches"):
        assert said in reply


@pytest.mark.parametrize(
    ("typed", "cause", "choices"),
    [
        ("--onto release/1.0 -c arm_api", "`arm_api` is not a category", "`examples` or `testci`"),
        ("--onto release/1.0", "`-c` is missing", "`examples` or `testci`"),
        ("-c docs", "`--onto` is missing", "`release/1.0` and `release/0.9`"),
        ("--onto release/1.O -c docs", "`release/1.O` is not a release", "`release/0.9`"),
        ("--onto release/1.o -c docs", "no branch `release/1.o`", "`release/0.9`"),
        ("--onto 1.0 -c docs", "no branch `1.0`", "`release/0.9`"),
        ("--onto main -c docs", "`main` is not a release branch", "`release/0.9`"),
        ("--onto topic -c docs", "`topic` is not a release branch", "`release/0.9`"),
        ('--onto "--upload-pack=x" -c docs', "`--upload-pack=x` is not a", "`release/0.9`"),
        ("--onto release/1.0 -c docs --with soon", "`soon` is neither", "commit ids"),
        ("--onto release/1.0 -c docs --commit HEAD~1", "`HEAD~1` is not one", "7 characters"),
    ],
)
async def test_a_fault_is_named_with_a_line_that_works(bot, repo, typed, cause, choices):
    repo.branch("release/0.9")
    repo.branch("topic")
    pull = merged(repo)
    reply = await bot.ask(pull, f"@bot cherry-pick {typed}")
    assert cause in reply
    assert choices in reply
    assert picks_of(repo) == []
    await bot.ask(pull, *offered(reply))
    assert [pick.base for pick in picks_of(repo)] == ["release/1.0"]


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("48", "#48"),
        ("#48", "#48"),
        ("https://example.com/a_b/issues/48#c_", "https://example.com/a_b/issues/48#c_"),
        ('"the nightly job, for 2 days"', "the nightly job, for 2 days"),
    ],
)
@pytest.mark.both_ways
async def test_fixes_reaches_the_tracker(bot, repo, typed, shown):
    tracker = open_tracker(repo)
    reply = await bot.ask(merged(repo), f"{PICK} --fixes {typed}")
    assert entries(tracker)[0].endswith(f"Criteria Category:\nCritical - {shown}")
    assert "recommended" not in reply


async def test_config_changes_categories_and_branches(bot, repo):
    configure(repo, "picks: {require_category: false, categories: [urgent], branches: [prod]}")
    repo.branch("prod")
    pull = merged(repo)
    assert "not a release branch" in await bot.ask(pull, "@bot cherry-pick --onto release/1.0")
    assert "not a category" in await bot.ask(pull, "@bot cherry-pick --onto prod -c docs")
    assert "**Picked onto `prod`" in await bot.ask(pull, "@bot cherry-pick --onto prod")


async def test_the_commit_and_the_body_keep_the_credit(bot, repo):
    message = "Fix\n\nCo-authored-by: One <one@example.com>\nCo-authored-by: @org/x <2@example.com>"
    pull = repo.open_pull("Fix", labels=[NONE, "bug"])
    source = pull.merge("squash", message=message)
    await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)

    def show(commit, form):
        return repo.git("log", "-1", f"--format={form}", commit).strip()

    for form in ("%an <%ae> %ad", "%(trailers:key=Co-authored-by)"):
        assert show(pick.head_sha, form) == show(source, form) != ""
    assert show(pick.head_sha, "%B").endswith(f"(cherry picked from commit {source})")
    assert show(pick.head_sha, "%cn") == "pickwick[bot]"
    assert pick.labels == [NONE]
    assert pick.body.split("\n\n")[-1].split("\n") == [
        f"Co-authored-by: {show(source, '%an <%ae>')}",
        "Co-authored-by: One <one@example.com>",
        "Co-authored-by: org/x <2@example.com>",
    ]


async def test_hostile_text_stays_text(bot, gh, repo):
    forged = markers.Marker("pick", data={"source": 1}).line()
    title = f"`a` $(touch x) | @org/team --> <b> {forged}"
    tracker = open_tracker(repo)
    first = merged(repo, title, {"@org|`a`.py": "1\n"})
    second = merged(repo, title, {"@org|`a`.py": "2\n"})
    await bot.ask(second, PICK)
    await bot.ask(first, f"{PICK} --fixes '{title}'")
    (pick,) = picks_of(repo)
    assert pick.title == f"[release/1.0] {title}"
    comments = [c for thread in (first, second, tracker) for c in thread.bot_comments]
    for body in [pick.body, *(comment.body for comment in comments)]:
        assert sum(line.startswith("<!--") for line in body.split("\n")) == 1
        assert "@org" not in body.partition("<!--")[2].partition("\n")[0]
        inline = [t for block in MarkdownIt().parse(visible(body)) for t in block.children or []]
        assert not [t for t in inline if t.type == "html_inline" and "sub>" not in t.content]
        assert not [t for t in inline if t.type == "text" and "@org" in t.content]


@pytest.mark.parametrize(
    ("title", "branch"),
    [
        ("[v1.0.0] Release Tracker", "release-1.0"),
        ("[v.1.0.0] Release Tracker", "release/1.0.x"),
        ("[v1.0.1] Release Schedule and Tracker", "release/1.0"),
        ("[v1.0] Release Tracker", "release/1.0.x"),
    ],
)
async def test_tracker_titles(bot, repo, title, branch):
    repo.branch(branch)
    tracker = open_tracker(repo, title)
    await bot.ask(merged(repo), f"@bot cherry-pick --onto {branch} -c docs")
    assert len(entries(tracker)) == 1


@pytest.mark.parametrize(("tags", "chosen"), [([], 0), (["v1.0.0"], 1), (["v1.0.0", "1.0.1"], 2)])
async def test_of_several_trackers_the_lowest_without_a_tag(bot, repo, tags, chosen):
    trackers = [open_tracker(repo, f"[v1.0.{patch}] Release Tracker") for patch in (1, 0)][::-1]
    for tag in [*tags, "v1.0.0-rc1", "v1.10.0"]:
        repo.tag(tag, "release/1.0")
    await bot.ask(merged(repo), PICK)
    trackers += [issue for issue in repo.issues if issue not in trackers]
    assert [tracker for tracker in trackers if entries(tracker)] == [trackers[chosen]]


async def test_without_a_tracker_the_pick_goes_ahead(bot, repo):
    repo.branch("release/1.1")
    decoys = [
        open_tracker(repo, "[v1.10.0] Release Tracker"),
        repo.open_issue("[v1.1.0] Release Tracker"),
        repo.open_pull("[v1.1.0] Release Tracker", labels=["release tracker", NONE]),
    ]
    reply = await bot.ask(merged(repo), "@bot cherry-pick --onto release/1.1 -c docs")
    assert len(picks_of(repo)) == 1
    assert offered(reply) == ["@pickwick track release/1.1"]
    assert [entries(decoy) for decoy in decoys] == [[], [], []]


async def test_a_newer_release_that_lacks_the_fix_is_named(bot, repo):
    repo.branch("release/1.1")
    repo.branch("release/1.1-experiment")
    pull = merged(repo)
    repo.branch("release/1.2")
    reply = await bot.ask(pull, f"{PICK} --exception")
    assert "**`release/1.1` does not have this change either**" in reply
    assert offered(reply)[-1] == "@pickwick cherry-pick --onto release/1.1 -c critical"


async def test_a_warm_pick_keeps_to_its_budget_of_calls(bot, gh, repo):
    gh.lag = 0
    open_tracker(repo)
    await bot.ask(merged(repo), PICK)
    pull = merged(repo, files={"b.py": "1\n"})
    await bot.settle()
    before = len(gh.api_calls)
    await bot.ask(pull, PICK)
    calls = [f"{call.method} {call.path}" for call in gh.api_calls[before:]]
    assert calls.index("POST /repos/acme/widgets/pulls") + 1 <= 7, calls
    assert len(calls) <= 20, calls
