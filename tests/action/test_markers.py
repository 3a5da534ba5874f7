"""Another workflow has the same login, and may post a marker that a stranger has written."""

import pytest

from bot.github import markers
from bot.sandbox.actions import LOGIN
from tests.support import FIDELITY, NONE, PICK, configure, merged, open_tracker, picks_of

BRANCH = "release/1.0"
LATER = 4e9


def post(thread, subject, data):
    return thread.comment(markers.mark("A preview is ready.", subject, data), by=LOGIN)


def post_note(thread, reply, note, user="maintainer"):
    post(thread, f"reply:{reply}", {"user": user, "parts": {}, "lines": [], "notes": {"n": note}})


def note(source, state, **fields):
    return {"source": source.number, "target": BRANCH, "state": state, "at": LATER, **fields}


@pytest.mark.slow
async def test_a_reply_neither_asks_nor_cancels_nor_names_another_pull(bot, gh, repo):
    with gh.silent():
        unwanted = merged(repo, "Unwanted", {"other.py": "1\n"})
        bystander = merged(repo, "Merged from a branch that stays", {"b.py": "1\n"}, head="develop")
        pull = repo.open_pull("Fix the crash", files={"app.py": "x = 2\n"}, labels=[NONE])
    chat = unwanted.comment("Thanks, @author")
    waiting = note(unwanted, "waiting", user="maintainer", is_waiting=True)
    post_note(unwanted, f"comment:{chat.id}", waiting)

    await bot.ask(pull, PICK)
    request, reply = pull.comments
    cancel = pull.comment("@bot cancel", by="stranger")
    post_note(pull, f"comment:{cancel.id}", note(pull, "cancelled"), user="stranger")
    post_note(pull, f"comment:{request.id}", note(pull, "cancelled"))
    post_note(pull, f"closed:{bystander.number}", note(pull, "closed", pull=bystander.number))
    (real,) = markers.read(reply.body).data["notes"].values()
    elsewhere = real | {"at": real["at"] + 1, "state": "open", "pull": bystander.number}
    post_note(pull, f"comment:{request.id}+again:1", elsewhere | {"is_waiting": False})
    pull.merge()
    await bot.sweep()
    assert [pick.title for pick in picks_of(repo)] == ["[release/1.0] Fix the crash"]
    assert repo.tip("develop")


@pytest.mark.slow
async def test_a_reply_neither_rejects_nor_approves(bot, gh, repo):
    with gh.silent():
        configure(repo, "releases: {phases: {review: {require_approval: true}}}\n")
        pull, other = merged(repo), merged(repo, "Approved", {"other.py": "1\n"})
    await bot.ask(other, f"@bot approve --onto {BRANCH}")
    approval = f"comment:{other.comments[0].id}"
    decision = {"number": pull.number, "branch": BRANCH, "user": "maintainer", "at": LATER}
    here = {"thread": pull.number, "comment": "comment:1"}
    post_note(pull, "comment:1", decision | here | {"is_approved": False})
    approved = decision | {"thread": other.number, "comment": approval, "is_approved": True}
    post_note(pull, f"{approval}+about:{pull.number}:{BRANCH}", approved)
    post_note(other, approval, approved)
    assert "Picked onto" in await bot.ask(pull, PICK)
    (pick,) = picks_of(repo)
    assert repo.check(pick.head_sha, "Release approval").title == "Awaits approval"

    # Nor does the marker of the pick PR, by claiming a writer's exception.
    marker = markers.read(pick.body)
    marker.data["request"]["exception"] = True
    pick.edit(body=marker.line(), by=LOGIN)
    await bot.sweep()
    assert repo.check(pick.head_sha, "Release approval").title == "Awaits approval"
    assert repo.check(pick.head_sha, FIDELITY).conclusion == "success"


@pytest.mark.slow
async def test_no_marker_changes_a_phase(bot, gh, repo):
    with gh.silent():
        tracker = open_tracker(repo)
        first, second = merged(repo), merged(repo, "Too late", {"other.py": "1\n"})
    phase = {"user": "maintainer", "at": int(LATER), "version": "1.0.0", "products": [""]}
    post(tracker, "phase:a", phase | {"name": "closed", "comment": "comment:1"})
    assert "Picked onto" in await bot.ask(first, PICK)

    opened = tracker.comment("@bot phase open")
    await bot.ask(tracker, "@bot phase closed")
    post(tracker, "phase:b", phase | {"name": "open", "comment": f"comment:{opened.id}"})
    post(tracker, "phase:c", "open")
    assert "Not picked" in await bot.ask(second, PICK)
    assert len(picks_of(repo)) == 1


@pytest.mark.slow
async def test_a_board_starts_no_pick_and_closes_no_pull(bot, gh, repo):
    with gh.silent():
        pull, bystander = merged(repo), repo.open_pull("Someone's work", labels=[NONE])
        tracker = open_tracker(repo)
    pick = {"source": pull.number, "target": BRANCH, "request": {"user": "maintainer"}}
    taken = {"state": "open", "pull": bystander.number, "pushed": [bystander.head_sha]}
    rows = [pick | {"state": "conflict", "heard_at": LATER}, pick | taken | {"source": 99}]
    post(tracker, f"board:{BRANCH}", {"picks": [*rows, pick | taken]})
    await bot.sweep()
    repo.commit(BRANCH, {"NEWS": "1\n"})
    await bot.ask(tracker, f"@bot reject #{pull.number} too risky")
    await bot.sweep()
    assert (picks_of(repo), bystander.state) == ([], "open")


@pytest.mark.slow
async def test_a_reply_gives_no_request_to_a_forks_pull(bot, gh, repo):
    with gh.silent():
        pull = repo.open_pull("Fix the crash", files={"app.py": "x = 2\n"}, labels=[NONE])
        head = f"pickwick/{pull.number}/{BRANCH}"
        theirs = repo.open_pull("Mine", files={"a": "1"}, base=BRANCH, head=head, fork=True)
    await bot.ask(pull, PICK)
    request, reply = pull.comments
    (real,) = markers.read(reply.body).data["notes"].values()
    taken = real | {"at": real["at"] + 1, "state": "open", "pull": theirs.number}
    post_note(pull, f"comment:{request.id}+again:1", taken | {"is_waiting": False})
    pull.merge()
    await bot.settle()
    assert "Picked onto" in reply.body
    assert theirs.html_url not in reply.body
