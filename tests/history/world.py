"""A repository in the sandbox, kept in step with the model."""

from bot.sandbox.gitstore import trees
from tests.history.model import RELEASES, TRUNK, Change, Landing, State, Text, edits_of
from tests.support import open_tracker

LABEL = "release notes: runtime"
MERGES = ("squash", "rebase", "merge")
METHODS = (*MERGES, "pushed commit", "fast-forward", "no pull")
WORDS = ("cache", "parser", "loader", "socket", "index", "queue", "timer", "codec", "lexer")


class World:
    def __init__(self, gh, bot, random):
        self.gh, self.bot, self.random = gh, bot, random
        self.text = Text(random)
        self.changes, self.landings, self.story = [], [], []
        self.hand_picks, self.kept = {}, set()
        self.tracked = random.choice(RELEASES)
        with gh.silent():
            self.repo = gh.create_repo("acme/widgets", files=self.text.render(set()))
            self.repo.add_label(LABEL)
            self.repo.tag("v0.9.0", TRUNK)
            self.version = f"v{self.tracked.removeprefix('release/')}.0"
            self.tracker = open_tracker(self.repo, f"[{self.version}] Release Tracker")
        self.states = {self.repo.tip(TRUNK): State()}

    def state(self, branch):
        return self.states[self.repo.tip(branch)]

    def tree(self, commit):
        return self.repo.store.commit(commit).tree

    def tree_with(self, changes):
        return trees.edit(self.repo.store, None, self.text.render(edits_of(changes)))

    def lines(self, tree):
        """Each with its file, in no order."""
        return sorted(self.repo.git("grep", "-e", "", tree).replace(f"{tree}:", "").split("\n"))

    def git_pick(self, landing, onto):
        """The tree that plain git makes of a pick, or None for a conflict."""
        return trees.merge(self.repo.store, *map(self.tree, (landing.before, onto, landing.after)))

    def original(self, change):
        return next(each for each in self.landings if change in each.adds)

    def numbers(self, change):
        """The PRs that may be credited with a change."""
        found = [each for each in self.landings if change in each.adds and each.role != "pick"]
        return {each.pull for each in found}

    def is_gone(self, change):
        """A forced push has removed it from where it first landed."""
        return not self.state(change.home).adding(change)

    def is_undone(self, change):
        return self.state(TRUNK).has_undone(change)

    def open_picks(self, branch):
        """Each open pick's PR and changes."""
        found = {}
        for pull in self.repo.open_pulls:
            if pull.base == branch and pull in self.hand_picks:
                found[pull] = self.hand_picks[pull]
            elif pull.base == branch and pull.head.startswith("pickwick/"):
                number = int(pull.head.split("/")[1].partition(".")[0])
                found[pull] = next(each.adds for each in self.landings if each.pull == number)
        return found

    def cut(self, branch):
        self.repo.branch(branch, TRUNK)
        self.story.append(f"{branch} is cut")

    def invent(self, shape, branch, other=None, without=()):
        if not (edits := self.text.make(shape, self.state(branch).has - set(without), other)):
            return None
        title = f"Improve {self.random.choice(WORDS)} {len(self.changes) + 1}"
        needs = other if shape in ("rewrite", "move") else None
        self.changes.append(Change(title, edits, branch, needs))
        self.story.append(f"{self.changes[-1]} is a {shape} in {edits[0].path} {other or ''}")
        return self.changes[-1]

    def commits(self, branch, message, adds=(), removes=(), *, split=False):
        """Messages and files. `split` gives each edit a commit of its own."""
        has = self.state(branch).has
        steps = [edits_of(has), edits_of((has | set(adds)) - set(removes))]
        if split and len(adds[0].edits) > 1:
            steps.insert(1, steps[0] | {adds[0].edits[0]})
        messages = [message] if len(steps) == 2 else [f"Prepare to {message.lower()}", message]
        return list(zip(messages, map(self.text.difference, steps, steps[1:]), strict=True))

    def open_pull(self, branch, commits, title=None, body=None):
        self.pass_time()
        title = title or commits[-1][0].partition("\n")[0]
        return self.repo.open_pull(title, commits=commits, base=branch, body=body, labels=[LABEL])

    def land(self, role, branch, method, commits, adds=(), removes=(), title=None, body=None):
        if method != "no pull":
            with self.gh.silent():
                pull = self.open_pull(branch, commits, title, body)
            return self.land_pull(role, pull, method, adds, removes)
        self.pass_time()
        before = self.repo.tip(branch)
        for message, files in commits:
            self.repo.commit(branch, files, message)
        return self.record(role, branch, before, None, adds, removes, method)

    def land_pull(self, role, pull, method, adds=(), removes=()):
        self.pass_time()
        before = self.repo.tip(pull.base)
        if method == "fast-forward":
            self.repo.branch(pull.base, pull.head_sha)
        elif method == "pushed commit":
            said = self.repo.store.commit(pull.head_sha).message.strip()
            message = f"{said}\n\nPull Request resolved: {pull.html_url}"
            has = self.state(pull.base).has
            files = self.text.difference(edits_of(has), edits_of((has | set(adds)) - set(removes)))
            pull.close(commit_id=self.repo.commit(pull.base, files, message, author=pull.author))
        else:
            pull.merge(method)
        return self.record(role, pull.base, before, pull.number, adds, removes, method)

    def record(self, role, branch, before, pull, adds, removes, how):
        after, was = self.repo.tip(branch), self.states[before]
        commits = self.repo.history.between(before, after)
        landing = Landing(role, branch, before, after, commits, pull, (*adds,), (*removes,), how)
        self._arrive(landing, (was.has | set(adds)) - set(removes), was.landings)
        said = self.repo.store.commit(after).message.strip()
        self.story.append(
            f"{branch} {after[:7]} {role} #{pull} by {how}: +{[*adds]} -{[*removes]} {said!r}"
        )
        return landing

    def merged(self, source, target):
        """What a three-way merge leaves in effect, or None if there is nothing to merge."""
        base = self.repo.history.merge_base(self.repo.tip(source), self.repo.tip(target))
        if base in (self.repo.tip(source), self.repo.tip(target)):
            return None
        was, ours, theirs = self.states[base].has, self.state(target).has, self.state(source).has
        return (ours & theirs) | ((ours | theirs) - was)

    def merge(self, source, target):
        self.pass_time()
        has, ours, theirs = self.merged(source, target), self.state(target), self.state(source)
        parents, who = [self.repo.tip(target), self.repo.tip(source)], self.gh.signature("author")
        message = f"Merge branch '{source}' into {target}"
        after = self.repo.store.write_commit(self.tree_with(has), parents, message, who, who)
        self.repo.branch(target, after)
        brought = tuple(each for each in theirs.landings if each not in ours.landings)
        landing = Landing("merge", target, parents[0], after, [after], None)
        self._arrive(landing, has, ours.landings + brought)
        gained, lost = [*has - ours.has], [*ours.has - has]
        self.story.append(f"{target} {after[:7]} merges {source}: +{gained} -{lost}")

    def _arrive(self, landing, has, earlier):
        assert self.tree(landing.after) == self.tree_with(has), "the model has lost track"
        self.landings.append(landing)
        self.states[landing.after] = State(frozenset(has), (*earlier, landing))

    def unshared(self, branch):
        """The last landings of a branch, as far back as no other branch has them."""
        others = [self.state(each) for each in (TRUNK, *RELEASES) if each != branch]
        found, state = [], self.state(branch)
        while state.landings and not any(state.landings[-1] in each.landings for each in others):
            found.append(state.landings[-1])
            state = self.states[found[-1].before]
        return found

    def pass_time(self):
        """Commits get dates in the order that they were made."""
        self.bot.clock.skip(2)
