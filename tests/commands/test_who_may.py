import pytest

from tests.support import CONFIG, NONE, PICK, configure, merged, offered, picks_of


@pytest.mark.parametrize("role", [None, "read"])
async def test_a_pick_is_refused_once_with_who_may(bot, gh, repo, role):
    if role:
        repo.grant("stranger", role)
    pull = merged(repo)
    reply = await bot.ask(pull, PICK, by="stranger")
    assert "needs triage access or more, which @" in reply
    assert await bot.ask(pull, PICK, by="stranger") == ""
    assert [call for call in gh.calls if call.kind == "git"] == []


@pytest.mark.parametrize(
    ("role", "base"), [("triage", ""), ("write", ""), ("admin", ""), ("captain", "triage")]
)
async def test_the_asker_is_judged_not_the_author(bot, repo, role, base):
    repo.grant("asker", role, **({"base": base} if base else {}))
    await bot.ask(merged(repo, by="outsider", fork=True), PICK, by="asker")
    assert len(picks_of(repo)) == 1


async def test_a_right_that_was_taken_away_counts_at_once(bot, repo):
    repo.grant("asker", "write")
    await bot.ask(merged(repo), PICK, by="asker")
    repo.grant("asker", "read")
    await bot.ask(merged(repo, files={"b.py": "1\n"}), PICK, by="asker")
    assert len(picks_of(repo)) == 1


async def test_an_author_gets_a_plain_pick_alone(bot, repo):
    configure(repo, "picks: {auto_merge: squash}")
    repo.allow_auto_merge, repo.required_checks = True, ["build"]
    other, pull = merged(repo, files={"b.py": "1\n"}), merged(repo)
    for extra in (f"--with {other.number}", f"--commit {other.merge_commit_sha}", "--draft"):
        assert "Nothing was picked" in await bot.ask(pull, f"{PICK} {extra}", by="author")
    assert "needs write access" in await bot.ask(pull, f"{PICK} --exception", by="author")
    assert picks_of(repo) == []
    await bot.ask(pull, PICK, by="author")
    (pick,) = picks_of(repo)
    assert not pick.auto_merge


async def test_config_can_shut_authors_out(bot, repo):
    configure(repo, "picks: {authors: no, role: write}")
    repo.grant("triager", "triage")
    pull = merged(repo)
    for login in ("author", "triager"):
        assert "needs write access or more, which" in await bot.ask(pull, PICK, by=login)


@pytest.mark.parametrize(("login", "picks"), [("maintainer", 1), ("stranger", 0)])
async def test_a_failed_lookup_is_neither_yes_nor_no(bot, gh, repo, login, picks):
    gh.fail("GET", "/permission$", times=5)
    reply = await bot.ask(merged(repo), PICK, by=login)
    assert len(picks_of(repo)) == picks
    assert ("Nothing was picked" in reply) == (not picks)


async def test_an_author_may_set_only_release_notes_labels(bot, repo):
    repo.add_label("skip-ci")
    pull = repo.open_pull("Fix", draft=True)
    reply = await bot.ask(pull, '@bot label "release notes: none" skip-ci', by="author")
    assert pull.labels == [NONE]
    assert "`skip-ci` was not changed" in reply
    await bot.ask(pull, *offered(reply))
    assert pull.labels == [NONE, "skip-ci"]
    await bot.ask(pull, "@bot unlabel skip-ci", by="author")
    await bot.ask(pull, "@bot unlabel release notes: none", by="stranger")
    assert pull.labels == [NONE, "skip-ci"]


async def test_the_allow_list_opens_labels_to_authors_alone(bot, repo):
    configure(repo, "labels:\n  allow: ['module: *']\n")
    repo.add_label("module: core")
    pull = repo.open_pull("Fix", draft=True)
    await bot.ask(pull, "@bot label module: core", by="stranger")
    assert pull.labels == []
    await bot.ask(pull, "@bot label module: core", by="author")
    assert pull.labels == ["module: core"]


async def test_a_config_in_a_pull_has_no_effect_until_it_lands(bot, repo):
    target = merged(repo)
    change = repo.open_pull("Open up", files={CONFIG: "picks: {role: read}"}, labels=[NONE])
    await bot.ask(change, PICK, by="stranger")
    await bot.ask(target, PICK, by="stranger")
    change.merge()
    await bot.settle()
    assert picks_of(repo) == []
    await bot.ask(target, PICK, by="stranger")
    assert len(picks_of(repo)) == 1


@pytest.mark.slow
async def test_a_strangers_stream_of_bad_commands_spends_little(bot, gh, repo):
    await bot.restart(WRITES_PER_HOUR="200")
    pull = merged(repo)
    for index in range(30):
        pull.comment(f"@bot label nonsense-{index}\n@bot unlabel {NONE}", by="stranger")
    await bot.settle()
    assert len(pull.bot_comments) == 10
    assert not [call for call in gh.api_calls if call.path.endswith("/labels")]
    for index in range(120):
        pull.comment("@bot help", by=f"stranger-{index}")
    await bot.settle(300)
    assert 100 <= len(pull.bot_comments) <= 110
    assert "**Picked onto" in await bot.ask(pull, PICK)


@pytest.mark.slow
async def test_one_authors_stream_does_not_hold_up_another(bot, repo):
    await bot.restart(WRITES_PER_HOUR="60")
    spam, pull = repo.open_pull("Spam", by="stranger", draft=True), repo.open_pull("Fix")
    for index in range(16):
        spam.comment(f"@bot cherry-pick --onto release/9.{index} -c docs", by="stranger")
    await bot.ask(pull, f"@bot label {NONE}", by="author")
    assert pull.labels == [NONE]
    assert ["has to wait" in c.body for c in spam.bot_comments].count(False) == 3
    assert len(spam.bot_comments) == 6
    await bot.settle(6 * 3600)
    assert sum("there is no branch" in c.body for c in spam.bot_comments) == 16


@pytest.mark.slow
async def test_an_author_is_told_of_a_wait_but_not_from_the_maintainers_writes(bot, repo):
    await bot.restart(WRITES_PER_HOUR="60")
    pulls = [repo.open_pull("Fix", by=f"author-{n}", draft=True) for n in range(30)]
    for pull in pulls:
        pull.comment(f"@bot label {NONE}", by=pull.author)
        await bot.settle()
    told = [pull for pull in pulls if "has to wait" in "".join(c.body for c in pull.bot_comments)]
    assert len(told) == 3
    assert "**Commands.**" in await bot.ask(pulls[0], "@bot help")
    await bot.settle(3 * 3600)
    assert all(pull.labels == [NONE] for pull in pulls)
