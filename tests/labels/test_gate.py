import pytest

from tests.support import CONFIG, GATE, NONE, configure, offered


def conclusion(repo, sha):
    run = repo.check(sha, GATE)
    return run and run.conclusion


async def test_a_label_event_that_overtakes_the_opening(bot, gh, repo):
    gh.webhooks.hold()
    pull = repo.open_pull("Fix")
    pull.label(NONE)
    gh.webhooks.release(reversed)
    await bot.settle()
    assert (pull.bot_comments, conclusion(repo, pull.head_sha)) == ([], "success")


async def test_a_label_within_the_grace_period(bot, gh, repo):
    pull = repo.open_pull("Fix")
    await bot.settle(1)
    pull.label(NONE, by="labeller[bot]")
    await bot.settle()
    assert conclusion(repo, pull.head_sha) == "success"
    assert not [call for call in gh.api_calls if call.is_write and "comments" in call.path]


async def test_the_comment_is_found_on_a_later_page_without_the_database(bot, gh, repo):
    pull = repo.open_pull("Fix")
    with gh.silent():
        for index in range(119):
            pull.comment(f"Remark {index}")
    await bot.settle()
    (reminder,) = pull.bot_comments
    copy = pull.comment(reminder.body, by="stranger")

    await bot.restart(wipe=True)
    pull.push({"more.py": "1\n"})
    await bot.settle()
    assert pull.bot_comments == [reminder]

    await bot.restart(wipe=True)
    pull.label(NONE)
    await bot.settle()
    assert pull.bot_comments == []
    assert (pull.comments[-1], copy.edits) == (copy, [])


async def test_the_comment_says_when_the_repository_has_no_label_to_choose(bot, gh):
    repo = gh.create_repo("acme/bare")
    first = repo.open_pull("One")
    await bot.settle()
    repo.add_label("release notes: docs")
    second = repo.open_pull("Two")
    await bot.settle()
    said = ["has no such label yet" in pull.bot_comments[0].body for pull in (first, second)]
    assert said == [True, False]


async def test_a_copied_marker_does_not_stand_in_for_the_comment(bot, repo):
    first = repo.open_pull("One")
    await bot.settle()
    second = repo.open_pull("Two")
    second.comment(first.bot_comments[0].body, by="stranger")
    await bot.settle()
    assert len(second.bot_comments) == 1


@pytest.mark.both_ways
async def test_the_check_follows_labels_pushes_and_the_merge_queue(bot, repo):
    pull = repo.open_pull("Fix", labels=[NONE])
    await bot.settle()
    pull.unlabel(NONE)
    await bot.settle()
    assert conclusion(repo, pull.head_sha) == "failure"
    pull.push({"more.py": "1\n"})
    await bot.settle()
    assert (conclusion(repo, pull.head_sha), len(pull.bot_comments)) == ("failure", 1)
    pull.label(NONE)
    group = pull.enqueue()
    await bot.settle()
    assert conclusion(repo, group) == "success"
    pull.unlabel(NONE)
    await bot.settle()
    assert conclusion(repo, group) == "failure"


@pytest.mark.parametrize("way_out", ["label", "close", "push"])
@pytest.mark.both_ways
async def test_two_pulls_with_one_head(bot, repo, way_out):
    bare = repo.open_pull("Unlabelled")
    await bot.settle()
    repo.branch("twin", bare.head_sha)
    labelled = repo.open_pull("Labelled", head="twin", labels=[NONE])
    await bot.settle()
    run = repo.check(labelled.head_sha, GATE)
    assert run.conclusion == "failure"
    assert f"#{bare.number} needs a label" in run.summary
    {"label": lambda: bare.label(NONE), "close": bare.close, "push": lambda: bare.push({"b": "1"})}[
        way_out
    ]()
    await bot.settle()
    assert conclusion(repo, labelled.head_sha) == "success"


async def test_drafts_closed_pulls_and_bots_get_no_comment(bot, repo):
    draft, closed = repo.open_pull("Draft", draft=True), repo.open_pull("Closed")
    by_bot = repo.open_pull("Bump", by="dependabot[bot]")
    await bot.settle(1)
    closed.close()
    await bot.settle()
    assert [pull.bot_comments for pull in (draft, closed, by_bot)] == [[], [], []]
    assert conclusion(repo, by_bot.head_sha) == "success"
    draft.set_draft(False)
    await bot.settle()
    assert len(draft.bot_comments) == 1


async def test_the_example_works_where_there_is_no_label_yet(bot, gh):
    repo = gh.create_repo("acme/fresh")
    pull = repo.open_pull("Fix")
    await bot.settle()
    (line,) = offered(pull.bot_comments[0].body)
    await bot.ask(pull, line, by="author")
    assert (pull.labels, pull.bot_comments) == ([NONE], [])


@pytest.mark.parametrize(
    ("title", "path", "first"),
    [
        ("Fix a leak", "backends/vulkan/alloc.cpp", "vulkan"),
        ("[Runtime] Fix a leak", "src/alloc.cpp", "runtime"),
        ("Fix a typo", "guide/start.md", "docs"),
    ],
)
async def test_the_likeliest_label_comes_first(bot, repo, title, path, first):
    configure(repo, "labels: {policy_url: 'https://example.com/notes'}")
    for name in ("arm", "build", "quantization", "vulkan", "xnnpack"):
        repo.add_label(f"release notes: {name}")
    repo.add_label("bug")
    pull = repo.open_pull(title, files={path: "1\n"})
    await bot.settle()
    body = pull.bot_comments[0].body
    assert offered(body)[0] == f'@pickwick label "release notes: {first}"'
    assert len(offered(body)) == 8
    assert "(https://example.com/notes)" in body


@pytest.mark.parametrize(
    ("config", "pull", "expected", "comments"),
    [
        ("mode: advise", {}, "neutral", 1),
        ("mode: off", {}, None, 0),
        (
            "exempt:\n  - topic: not user facing",
            {"labels": ["topic: not user facing"]},
            "success",
            0,
        ),
        ("prefix: changelog/", {"labels": ["changelog/api"]}, "success", 0),
        ("prefix: changelog/", {"labels": [NONE]}, "failure", 1),
        ("grace_seconds: 600", {}, "failure", 0),
        ("ignore_authors: [Author]", {}, "success", 0),
        ("ignore_bots: false", {"by": "dependabot[bot]"}, "failure", 1),
        ("branches: main", {"base": "release/1.0"}, "success", 0),
        ("branches: ['!release/**']", {}, "failure", 1),
        ("mode: require", {"labels": ["release notes:"]}, "failure", 1),
    ],
)
async def test_config(bot, repo, config, pull, expected, comments):
    configure(repo, f"labels:\n  {config}\n")
    await bot.settle()
    pull = repo.open_pull("Fix", **pull)
    await bot.settle()
    assert (conclusion(repo, pull.head_sha), len(pull.bot_comments)) == (expected, comments)


async def test_pulls_open_at_installation_get_the_check_but_no_comment(bot, gh):
    repo = gh.create_repo("other/old", installed=False)
    bare, labelled = repo.open_pull("One"), repo.open_pull("Two", labels=[NONE])
    repo.install()
    await bot.settle()
    assert [conclusion(repo, pull.head_sha) for pull in (bare, labelled)] == ["failure", "success"]
    assert bare.bot_comments == []


@pytest.mark.both_ways
async def test_open_pulls_follow_a_change_of_the_rules(bot, repo):
    pull, docs = repo.open_pull("One"), repo.open_pull("Two", labels=["release notes: docs"])
    await bot.settle()
    repo.delete_label("release notes: docs")
    await bot.settle()
    assert conclusion(repo, docs.head_sha) == "failure"
    configure(repo, "labels: {mode: off}")
    await bot.settle()
    assert (conclusion(repo, pull.head_sha), pull.bot_comments) == ("success", [])


async def test_under_an_invalid_config_only_its_mending_passes(bot, repo):
    configure(repo, "labels: {mod: advise}")
    pull = repo.open_pull("Fix", labels=[NONE])
    mending = repo.open_pull("Mend", files={CONFIG: "labels: {mode: advise}"})
    await bot.settle()
    assert "labels.mod: unknown key" in repo.check(pull.head_sha, GATE).summary
    assert [conclusion(repo, each.head_sha) for each in (pull, mending)] == ["failure", "neutral"]
    mending.merge()
    await bot.settle()
    assert conclusion(repo, pull.head_sha) == "success"


async def test_rerun_repairs_a_missed_event_on_a_forks_pull(bot, gh, repo):
    pull = repo.open_pull("Fix", fork=True)
    await bot.settle()
    with gh.silent():
        pull.label(NONE)
    repo.check(pull.head_sha, GATE).rerequest()
    await bot.settle()
    assert (conclusion(repo, pull.head_sha), pull.bot_comments) == ("success", [])


@pytest.mark.parametrize("fork", [False, True])
async def test_a_push_to_a_labelled_pull_costs_three_calls_at_most(bot, gh, repo, fork):
    pull = repo.open_pull("Fix", labels=[NONE], fork=fork)
    await bot.settle()
    before = len(gh.calls)
    pull.push({"more.py": "1\n"})
    await bot.settle()
    assert conclusion(repo, pull.head_sha) == "success"
    assert len(gh.calls) - before <= 3


async def test_a_check_that_lands_late_does_not_outlive_a_newer_verdict(bot, gh, repo):
    fault = gh.fail("POST", "/check-runs$", when="late", delay=9)
    pull = repo.open_pull("Fix", draft=True)
    await gh.until(lambda: fault.hits)
    pull.label(NONE)
    await bot.settle()
    await gh.landed()
    assert [run.conclusion for run in repo.checks.on(pull.head_sha)] == ["failure", "success"]
