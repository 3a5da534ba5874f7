"""What people do during a run, and what each of them must get."""

import asyncio
from dataclasses import dataclass, field

from tests.support import NONE, open_tracker

REPOSITORIES = ("acme/widgets", "acme/gadgets", "globex/engine", "initech/reports")
TARGETS = ("release/1.0", "release/1.1")
_LINES = 12
# The release branches have their own version of this line in every file.
_PINNED = _LINES - 1
_WEIGHTS = {
    "clean": 40,
    "conflict": 10,
    "early": 12,
    "abandoned": 3,
    "repeat": 10,
    "both_targets": 7,
    "label": 14,
    "mistake": 4,
}


@dataclass
class Story:
    """One PR, and the commands on it."""

    kind: str
    repo: object
    path: str
    pull: object = None
    commands: list = field(default_factory=list)
    targets: tuple = ()
    # What to give `git cherry-pick`, once the PR has landed.
    landed: list = field(default_factory=list)
    is_told: bool = False

    @property
    def requests(self):
        return 2 if self.kind == "repeat" else 1

    def __str__(self):
        return f"{self.repo.full_name}#{self.pull and self.pull.number} ({self.kind})"


def plan(github, requests, dice):
    """Stories with this many commands in all. Each has a file of its own."""
    with github.silent():
        repos = [github.create_repo(name, files={"README.md": name}) for name in REPOSITORIES]
        stories = []
        while left := requests - sum(story.requests for story in stories):
            (kind,) = dice.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            path = f"src/{len(stories) % 16}/module_{len(stories)}.py"
            stories.append(Story(kind if left > 1 else "clean", dice.choice(repos), path))
        for repo in repos:
            _furnish(repo, [story.path for story in stories if story.repo is repo])
    return stories


async def tell(story, dice):
    repo, kind = story.repo, story.kind
    lines = [_PINNED] if kind == "conflict" else range(dice.randint(1, 3))
    commits = [
        {story.path: _text(story.path, dict.fromkeys(lines[: count + 1], "fixed"))}
        for count in range(len(lines))
    ]
    labels = [] if kind == "label" else [NONE]
    story.pull = pull = repo.open_pull(f"Fix {story.path}", commits=commits, labels=labels)

    def ask(text, by="maintainer"):
        story.commands.append(pull.comment(f"@bot {text}", by=by))

    async def a_while():
        await asyncio.sleep(dice.choice([0, 0.1, 1, 4]))

    if kind == "label":
        await a_while()
        ask(f'label "{NONE}"', by="author")
    elif kind == "mistake":
        ask(f"cherry-pick --onto {TARGETS[0]} -c nonsense")
    else:
        story.targets = TARGETS if kind == "both_targets" else (dice.choice(TARGETS),)
        command = f"cherry-pick --onto {' '.join(story.targets)} -c critical"
        if kind not in ("early", "abandoned"):
            _land(story, dice)
        ask(command)
        await a_while()
        if kind == "repeat":
            ask(command, by="release-manager")
        elif kind == "early":
            _land(story, dice)
        elif kind == "abandoned":
            pull.close()
    story.is_told = True


def _land(story, dice):
    method, before = dice.choice(["squash", "rebase", "merge"]), story.repo.tip("main")
    after = story.pull.merge(method)
    story.landed = ["-m1", after] if method == "merge" else [f"{before}..{after}"]


def _furnish(repo, paths):
    repo.commit("main", {path: _text(path, {}) for path in paths}, "Add the modules")
    repo.grant("release-manager", "write")
    repo.add_label(NONE)
    for target in TARGETS:
        repo.branch(target)
        repo.commit(target, {path: _text(path, {_PINNED: target}) for path in paths}, "Pin")
        open_tracker(repo, f"[v{target.removeprefix('release/')}.0] Release Tracker")


def _text(path, changed):
    return "".join(f"# {path}, line {n}: {changed.get(n, 'as it was')}\n" for n in range(_LINES))
