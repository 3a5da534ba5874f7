"""What went wrong, judged by what GitHub holds. Each function yields one line for each fault."""

import re
import subprocess
from base64 import b64encode
from collections import Counter

from bot.github import markers
from tests.support import FIDELITY, GATE, NONE, picks_of

_ANSWERS = {
    "conflict": "it conflicts.**",
    "abandoned": "this PR is not on the trunk",
    "mistake": "`nonsense`",
}
_JWT = re.compile(rb"eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+")
_NEWER = "There is a newer answer below."


def lost(story):
    if not story.is_told:
        yield f"{story}: never got its turn"
    elif story.kind == "label":
        yield from _label_unfinished(story)
    elif story.kind in _ANSWERS:
        if _ANSWERS[story.kind] not in _answer(story, story.commands[0]):
            yield f"{story}: the answer is {_answer(story, story.commands[0])!r}"
    else:
        for target in story.targets:
            yield from _pick_unfinished(story, target)


def duplicates(stories):
    for story in stories:
        for target in story.targets:
            if len(picks := _picks(story, target)) > 1:
                yield f"{story}: {len(picks)} PRs onto {target}"
        for command in story.commands:
            # News that needs a person is a second comment, and the first then points to it.
            replies = [reply.body for reply in _replies(story, command)]
            if len(replies) > 1 + sum(body.count(_NEWER) for body in replies):
                yield f"{story}: {len(replies)} replies to one command"
    for repo in _repos(stories):
        for thread in repo.issues + repo.pulls:
            for subject, count in Counter(map(_subject, thread.bot_comments)).items():
                if count > 1:
                    yield f"{repo.full_name}#{thread.number}: {count} comments on {subject}"
        heads = {pick.head for pick in picks_of(repo)}
        for branch in repo.branches:
            if branch.startswith("pickwick/") and branch not in heads:
                yield f"{repo.full_name}: {branch} has no PR"


def wrong_trees(stories, folder):
    """Compares every outcome with that of `git cherry-pick` in a checkout."""
    for repo in _repos(stories):
        clone = folder / str(repo.id)
        _git(folder, "clone", "--quiet", "--shared", str(repo.path), str(clone))
        wanted = [(t, story) for story in stories if story.repo is repo for t in story.targets]
        for target, story in sorted(wanted, key=lambda pair: pair[0]):
            _git(clone, "checkout", "--quiet", "--force", "--detach", repo.tip(target))
            right = story.landed and _cherry_picked(clone, story.landed)
            if story.landed and (right is None) != (story.kind == "conflict"):
                yield f"{story}: git itself disagrees about a conflict"
            for pick in _picks(story, target):
                if _git(clone, "rev-parse", f"{pick.head_sha}^{{tree}}") != right:
                    yield f"{story}: #{pick.number} is not what git picks onto {target}"


def leaks(github, places):
    """`places` maps a name to bytes. Any token of the sandbox's starts as the first two do."""
    secrets = [
        f"ghs_{github.app_id}_".encode(),
        b64encode(b"x-access-token:"),
        github.secret.encode(),
        github.private_key.splitlines()[3].encode(),
        *(token[-24:].encode() for token in github.tokens),
    ]
    for name, content in places.items():
        if any(secret in content for secret in secrets) or _JWT.search(content):
            yield f"a secret is in {name}"


def _label_unfinished(story):
    pull = story.pull
    if NONE not in pull.labels or "+1" not in story.commands[0].reactions:
        yield f"{story}: labels {pull.labels}, reactions {story.commands[0].reactions}"
    if "label-nag" in map(_subject, pull.bot_comments):
        yield f"{story}: it is still asked for a label"
    yield from _not_green(story, pull, GATE)


def _pick_unfinished(story, target):
    pick = next(iter(_picks(story, target)), None)
    if pick is None:
        yield f"{story}: no PR onto {target}; the answer is {_answer(story, story.commands[0])!r}"
        return
    link = re.compile(re.escape(pick.html_url) + r"\b")
    for command in story.commands:
        if not link.search(_answer(story, command)):
            yield f"{story}: no link to #{pick.number} in {_answer(story, command)!r}"
    tracker = next(i for i in story.repo.issues if target.removeprefix("release/") in i.title)
    if f"entry:{pick.number}" not in map(_subject, tracker.bot_comments):
        yield f"{story}: #{pick.number} is not on the tracker"
    yield from _not_green(story, pick, GATE, FIDELITY)


def _not_green(story, pull, *names):
    for name in names:
        check = story.repo.check(pull.head_sha, name)
        if not check or check.conclusion != "success":
            yield f"{story}: {name!r} on #{pull.number} is {check and check.title!r}"


def _picks(story, target):
    return [p for p in picks_of(story.repo) if p.base == target and story.path in p.title]


def _replies(story, command):
    own = f"reply:comment:{command.id}"
    return [c for c in story.pull.bot_comments if _subject(c).partition("+")[0] == own]


def _answer(story, command):
    return "\n".join(reply.body for reply in _replies(story, command))


def _subject(comment):
    return markers.read(comment.body).subject


def _repos(stories):
    return dict.fromkeys(story.repo for story in stories)


def _cherry_picked(clone, commits):
    try:
        _git(clone, "cherry-pick", "--no-commit", *commits)
    except subprocess.CalledProcessError:
        _git(clone, "cherry-pick", "--quit")
        return None
    return _git(clone, "write-tree")


def _git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()
