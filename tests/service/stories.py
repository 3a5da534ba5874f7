"""What people do in a repository. Each story pauses where they would wait for the bot."""

from tests.support import NONE, PICK, configure, merged, open_tracker, picks_of

LABEL = "cherry-pick: release/1.0"


def labels(repo):
    configure(repo, "labels: {auto: [{label: 'release notes: docs', paths: ['docs/**']}]}")
    yield
    bare = repo.open_pull("Add a feature", files={"feature.py": "1\n"})
    yield
    comment = bare.comment("@bot label release notes: nothing", by="author")
    yield
    comment.edit("@bot label release notes: none")
    yield
    bare.push({"feature.py": "2\n"})
    yield
    bare.review("@bot unlabel release notes: none")
    yield
    repo.open_pull("Explain", files={"docs/a.md": "1\n"})
    yield
    draft = repo.open_pull("Not ready", files={"draft.py": "1\n"}, draft=True)
    yield
    draft.set_draft(False)
    yield
    draft.label("release notes: runtime")
    yield


def picks(repo):
    repo.branch("release/1.1")
    yield
    waits = repo.open_pull("Fix later", files={"later.py": "1\n"}, labels=[NONE])
    yield
    waits.comment("@bot cherry-pick --onto release/1.0 release/1.1 -c critical --fixes 48")
    yield
    waits.comment("@bot cancel --onto release/1.1")
    yield
    waits.merge()
    yield
    waits.comment(PICK, by="author")
    yield
    waits.comment("@bot cancel", by="author")
    yield
    picks_of(repo)[0].close()
    yield
    waits.review_comment(PICK, path="later.py")
    yield
    picks_of(repo)[1].merge()
    yield
    waits.comment("@bot cancel")
    yield


def labelled_picks(repo):
    repo.add_label(LABEL)
    withdrawn = repo.open_pull("Not after all", files={"a.py": "1\n"}, labels=[NONE])
    yield
    withdrawn.label(LABEL)
    yield
    withdrawn.unlabel(LABEL)
    yield
    withdrawn.merge()
    yield
    reopened = repo.open_pull("Second thoughts", files={"b.py": "1\n"}, labels=[NONE, LABEL])
    yield
    reopened.close()
    yield
    reopened.reopen()
    yield
    reopened.merge()
    yield
    picks_of(repo)[0].comment("@bot cancel")
    yield
    reopened.comment("@bot cancel")
    yield


def tracker(repo):
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    yield
    issue = open_tracker(repo)
    yield
    merged(repo, "Conflicts").comment(PICK)
    yield
    clean = merged(repo, "Applies", {"clean.py": "1\n"})
    yield
    clean.comment(PICK)
    yield
    late = repo.open_pull("Too late", files={"late.py": "1\n"}, labels=[NONE])
    yield
    late.comment(PICK)
    yield
    issue.comment("@bot phase closed")
    yield
    late.merge()
    yield
    picks_of(repo)[0].merge()
    yield
    repo.open_pull("Bump the version", base="release/1.0", labels=[NONE])
    yield


def reverts(repo):
    open_tracker(repo)
    yield
    source = merged(repo)
    yield
    source.comment(PICK)
    yield
    repo.commit("main", {"app.py": "x = 1\n"}, "Go back")
    yield
    picks_of(repo)[0].comment("@bot keep")
    yield
    picks_of(repo)[0].update_branch()
    yield
    picks_of(repo)[0].merge()
    yield


def decisions(repo):
    repo.commit("release/1.0", {"app.py": "x = 0\n"}, "Pin x")
    yield
    issue = open_tracker(repo)
    yield
    clean, colliding = merged(repo, "Applies", {"clean.py": "1\n"}), merged(repo, "Conflicts")
    waits = repo.open_pull("Fix later", files={"later.py": "1\n"}, labels=[NONE])
    yield
    issue.comment(f"@bot cherry-pick #{clean.number} #{colliding.number} #{waits.number} -c docs")
    yield
    issue.comment(f"@bot reject #{clean.number} too risky")
    yield
    clean.comment(PICK)
    yield
    issue.comment(f"@bot approve #{clean.number}")
    yield
    issue.comment(f"@bot reject #{waits.number} not needed")
    yield
    waits.merge()
    yield


STORIES = [labels, picks, labelled_picks, tracker, reverts, decisions]
