import asyncio
import json

from bot.cla.signatures import BRANCH, PATH
from tests.support import NONE, PICK, configure, merged, picks_of, visible

ON = "cla:\n  document: https://example.com/cla\n"
LABEL = "CLA Signed"


def verdict(repo, pull):
    return repo.check(pull.head_sha, "CLA").conclusion, LABEL in pull.labels


def requests(pull):
    return [visible(c.body) for c in pull.bot_comments if '"subject":"cla"' in c.body]


def signatures(repo):
    return json.loads(repo.read(BRANCH, PATH))["signedContributors"]


async def test_everyone_behind_a_pull_signs(bot, gh, repo):
    configure(repo, ON + "  exempt: [Staff]")
    await bot.settle()
    pull = repo.open_pull("Tune", labels=[NONE], fork=True)
    for by in ("staff", "staff-2", "helper[bot]"):
        pull.push({by: "x"}, f"Add\n\nCo-authored-by: Pair <{gh.user('pair').email}>", by=by)
    other = repo.open_pull("Another", labels=[NONE], by="pair")
    await bot.settle()
    assert verdict(repo, pull) == ("failure", False)
    assert "Not signed: `author`, `pair` and `staff-2`." in requests(pull)[0]

    pull.comment("Hello", by="pair").edit("@bot sign", by="maintainer")
    await bot.settle()
    assert "Nothing was signed" in pull.bot_comments[-1].body
    assert repo.tip(BRANCH) is None

    comments = [pull.comment("@bot sign", by=by) for by in ("author", "pair", "staff-2", "pair")]
    await bot.settle()
    assert sorted(each["name"] for each in signatures(repo)) == ["author", "pair", "staff-2"]
    (first,) = (each for each in signatures(repo) if each["id"] == gh.user("author").id)
    assert (first["version"], first["comment_id"]) == ("1", comments[0].id)
    assert first["created_at"].endswith("Z")
    assert (verdict(repo, pull), verdict(repo, other)) == (("success", True),) * 2
    assert requests(pull) == requests(other) == []

    await bot.restart(wipe=True)
    group = other.enqueue()
    pull.push({"more": "x"}, "More\n\nCo-authored-by: Staff <staff@example.com>")
    await bot.settle()
    assert repo.check(group, "CLA").conclusion == "success"
    assert verdict(repo, pull) == ("failure", False)
    assert "No GitHub account was found for `staff@example.com`" in requests(pull)[0]

    configure(repo, ON + "  version: 2")
    await bot.settle()
    assert verdict(repo, other) == ("failure", False)


async def test_a_signature_that_lands_meanwhile_is_kept_and_a_damaged_file_too(bot, gh, repo):
    configure(repo, ON)
    pull = repo.open_pull("Tune", labels=[NONE])
    await bot.ask(pull, "@bot sign", by="first")
    hold = gh.hold("PATCH", f"/git/refs/heads/{BRANCH}")
    pull.comment("@bot sign", by="author")
    settling = asyncio.ensure_future(bot.settle())
    await hold.reached()
    both = [*signatures(repo), {"id": 7, "name": "elsewhere", "version": "1"}]
    repo.commit(BRANCH, {PATH: json.dumps({"signedContributors": both})})
    hold.release()
    await settling
    assert [each["name"] for each in signatures(repo)] == ["first", "elsewhere", "author"]
    assert verdict(repo, pull) == ("success", True)

    repo.commit(BRANCH, {PATH: "{"})
    assert "damaged" in await bot.ask(pull, "@bot sign", by="late")
    assert (repo.read(BRANCH, PATH), verdict(repo, pull)[0]) == ("{", "failure")
    assert [kind for kind, _ in await bot.failed_jobs()] == ["cla.sign"]


async def test_an_import_a_long_pull_and_a_shared_head(bot, gh, repo):
    old = [{"name": "renamed" * 200_000, "id": gh.user("author").id, "pullRequestNo": 1}]
    with gh.silent():
        repo.commit("old", {"cla/v1.json": json.dumps({"signedContributors": old})})
        long = repo.open_pull("Long", labels=[NONE], commits=[{"n": str(n)} for n in range(251)])
        long.push({"n": "last"}, by="late")
    configure(repo, ON + "  imports: [{branch: old, path: cla/v1.json, version: 1}]")
    pull = repo.open_pull("Tune", labels=[NONE])
    await bot.settle()
    assert "Not signed: `late`." in repo.check(long.head_sha, "CLA").summary
    assert verdict(repo, pull) == ("success", True)
    twin = repo.open_pull("Same", head=pull.head, base="release/1.0", by="stranger")
    await bot.settle()
    assert verdict(repo, twin) == ("failure", False)
    twin.close()
    await bot.settle()
    assert verdict(repo, pull) == ("success", True)


async def test_picks_inherit_their_sources_verdict(bot, repo):
    unsigned = merged(repo, files={"old.py": "x\n"}, by="stranger")
    configure(repo, ON)
    source = repo.open_pull("Fix", labels=[NONE])
    await bot.ask(source, "@bot sign", by="author")
    source.merge()
    configure(repo, ON + "  version: 2\n  exempt_bots: false")
    for each in (source, unsigned):
        await bot.ask(each, PICK)
    good, bad = picks_of(repo)
    assert (verdict(repo, good), verdict(repo, bad)) == (("success", True), ("failure", False))
    assert "Not signed: `stranger`." in requests(bad)[0]
    good.push({"extra": "x"}, by="helper")
    await bot.settle()
    assert "Not signed: `helper`." in requests(good)[0]


async def test_a_merge_group_without_an_open_pull_fails_and_versions_are_text(bot, repo):
    configure(repo, ON + "  version: 1.1")
    closed, pull = (repo.open_pull(title, labels=[NONE]) for title in ("Gone", "Tune"))
    await bot.ask(pull, "@bot sign", by="author")
    group = closed.enqueue()
    closed.close()
    await bot.settle()
    assert repo.check(group, "CLA").conclusion == "failure"
    configure(repo, ON + "  version: 1.10")
    await bot.settle()
    assert verdict(repo, pull) == ("failure", False)


async def test_a_former_head_does_not_get_the_verdict_of_the_new_one(bot, repo):
    configure(repo, ON + "  exempt: [author]")
    pull = repo.open_pull("Tune", labels=[NONE])
    clean = pull.head_sha
    pull.push({"theirs": "x"}, by="stranger")
    former = pull.head_sha
    await bot.settle()
    repo.move(f"refs/heads/{pull.head}", clean, "author")
    await bot.settle()
    repo.check(former, "CLA").rerequest()
    await bot.settle()
    assert (verdict(repo, pull)[0], repo.check(former, "CLA").conclusion) == ("success", "failure")


async def test_off_by_default(bot, repo):
    pull = repo.open_pull("Tune", labels=[NONE])
    assert "has no agreement" in await bot.ask(pull, "@bot sign")
    assert (repo.check(pull.head_sha, "CLA"), repo.tip(BRANCH)) == (None, None)


async def test_a_missed_comment_signs_only_the_agreement_of_its_time(bot, gh, repo):
    configure(repo, ON)
    pull = repo.open_pull("Tune", labels=[NONE])
    await bot.sweep()
    with gh.silent():
        pull.comment("@bot sign", by="early")
        bot.clock.skip(120)
        configure(repo, ON + "  version: 2")
        bot.clock.skip(120)
        pull.comment("@bot sign", by="author")
        bot.clock.skip(120)
    await bot.sweep()
    assert [(each["name"], each["version"]) for each in signatures(repo)] == [("author", "2")]
    assert any("the agreement has changed since" in c.body for c in pull.bot_comments)
    assert verdict(repo, pull) == ("success", True)

    repo.commit(BRANCH, {PATH: "{"}, "Damage it")
    await bot.settle()
    assert verdict(repo, pull) == ("failure", False)
