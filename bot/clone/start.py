"""Plan a pick, and only then touch the clone: make its branch, and have git apply it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from bot.clone import outcomes
from bot.clone.checkout import Checkout, Stop
from bot.clone.project import Upstream
from bot.clone.remotes import Site, open_api, project_remote
from bot.clone.state import State, unfinished
from bot.commands.words import branch_typed
from bot.engine.by_hand import prepare
from bot.engine.plan import plan_pick
from bot.engine.results import Clean, Conflict, PickRequest, Plan
from bot.git.commit import Span
from bot.git.diff import edits
from bot.git.local import LocalRepo, open_local
from bot.git.repo import HEADS
from bot.history.branch import Present
from bot.history.sources import NoSuchBranch, Reverted
from bot.markdown import one_line, plural
from bot.picks.options import category_meant, commit_typed

Say = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Order:
    source: str
    onto: str
    category: str
    fixes: str
    with_: Sequence[str]
    without: Sequence[str]
    adapt: bool
    reuse: str
    commit: str
    allow_reverted: bool
    remote: str
    trunk: str
    may_fetch: bool

    @property
    def command(self) -> list[str]:
        """Less `--adapt` and `--reuse`."""
        words = ["pickwick", "pick", self.source, "--onto", self.onto]
        for flag, values in (
            ("-c", [self.category]),
            ("--fixes", [self.fixes]),
            ("--with", self.with_),
            ("--without", self.without),
            ("--commit", [self.commit]),
            ("--remote", [self.remote]),
            ("--trunk", [self.trunk]),
        ):
            words += [flag, *values] if any(values) else []
        words += ["--allow-reverted"] * self.allow_reverted
        return words + ["--no-fetch"] * (not self.may_fetch)


async def start(checkout: Checkout, site: Site, order: Order, say: Say) -> bool:
    """False if it leaves a conflict. Nothing is pushed."""
    _refuse_work_in_progress(checkout)
    remote = project_remote(checkout, site, order.remote)
    target, reuse = (
        branch_typed(each.strip().removeprefix(f"{remote.name}/" if remote else "")).rstrip("/")
        for each in (order.onto, order.reuse)
    )
    async with open_api(remote) as api:
        upstream = Upstream(checkout, remote, api, order.may_fetch, named=(target, reuse))
        await upstream.read(order.trunk)
        rules = upstream.config.picks
        category = category_of(order.category, rules.categories)
        _check_branches(upstream, target, reuse)
        async with open_local(checkout.root) as repo:
            repo.pin(upstream.tips)
            me = checkout.committer()
            request = PickRequest(
                source=await upstream.source(repo, order.source, order.commit),
                commit=commit_typed(order.commit) or order.commit,
                with_=[await upstream.source(repo, each) for each in order.with_],
                onto=target,
                project=upstream.project,
                committer=me,
                sign_off=me if rules.sign_off else None,
                adapt=order.adapt,
                reuse=reuse,
                without=order.without,
                draft=True,
            )
            plan = await _plan(repo, request, order.allow_reverted)
            if isinstance(plan, Present):
                say(outcomes.present(plan, target))
                return True
            if not isinstance(plan, Clean | Conflict):
                raise Stop(outcomes.refusal(plan, has_token=api is not None))
            prepared = await prepare(repo, plan, request)
            # A draft's own tree has the names under which git will leave the conflicts.
            head = plan.head if isinstance(plan, Clean) else plan.draft_head or plan.onto
            spans = [Span(plan.onto, head), *(each.span for each in prepared.commits)]
            paths = sorted({path for each in await edits(repo, spans) for path in each})
            refuse_overwriting(checkout, plan.onto, paths)
            number, commit = _asked_for(request, plan)
            label = str(number) if number else commit[:10]
            state = State(
                branch=_new_branch(checkout, rules.branch_by_hand(label, target)),
                left_branch=checkout.branch,
                left_commit=checkout.id("HEAD"),
                remote=remote.name if remote else "",
                target=target,
                onto=plan.onto,
                number=number,
                commit=commit,
                is_pull=not isinstance(request.source, str),
                sources=plan.sources,
                commits=prepared.commits,
                paths=paths,
                category=category,
                categories=rules.categories,
                fixes=order.fixes,
                title=rules.title,
                body=rules.body,
                tree=plan.tree if isinstance(plan, Clean) else "",
                altered=prepared.altered,
                mismatch=plan.mismatch if isinstance(plan, Clean) else None,
            )
            for each in prepared.commits:
                await repo.keep(each.id, plan.onto, *(s.commit.id for s in plan.sources))

    state.save(checkout)
    checkout.run("switch", "--no-track", "--no-overwrite-ignore", "-c", state.branch, plan.onto)
    say(f"On the new branch {state.branch}, made from {target}.")
    left = "" if state.left_branch else state.left_commit
    if left and not checkout.ask("for-each-ref", "--count=1", "--contains", left):
        say(f"No branch has the commit that you were on. To keep it: git branch NAME {left[:12]}")
    if not rules.is_release_branch(target):
        say(f"{target} does not match picks.branches, so the bot will not check its PR.")
    if plan.partly:
        say(f"{target} has a part of this change from {outcomes.name(plan.partly.commit)}")
    if order.allow_reverted:
        say("If its PR's check fails because of a revert, comment `@bot keep` there.")
    if prepared.fitted:
        say(f"--adapt has resolved:\n{outcomes.listed(dict.fromkeys(prepared.fitted))}")
    if conflict := advance(checkout, state):
        hints = outcomes.about_conflict(plan, order.command) if isinstance(plan, Conflict) else []
        say("\n".join([*hints, "", conflict]))
        return False
    made = plural(int(checkout.run("rev-list", "--count", f"{plan.onto}..HEAD")), "commit")
    say("\n".join([f"Picked, as {made}.", *outcomes.differences(state.altered, state.mismatch)]))
    say("Nothing is pushed yet. Test it, then run:\n  pickwick pick --continue")
    return True


def advance(checkout: Checkout, state: State) -> str:
    """Run git's cherry-pick to its end, or say what conflict it has stopped at.

    The sequence is git's own, so the person may also go on with `git cherry-pick --continue`.
    """
    # The messages are final. Git would drop their lines that start with `#`, such as headings.
    git = checkout.git.configured({"commit.cleanup": "verbatim"})
    done = None
    if not state.is_applied:
        ids = [each.id for each in state.commits]
        done = checkout.attempt("cherry-pick", "--allow-empty-message", *ids, git=git)
        state.is_applied = not done.code or bool(checkout.operation)
        state.save(checkout)
    while checkout.operation == "cherry-pick":
        stopped_at = checkout.id("CHERRY_PICK_HEAD")
        subject = next((each.subject for each in state.commits if each.id == stopped_at), "")
        if paths := checkout.unmerged():
            return outcomes.unresolved(paths, f'"{one_line(subject)}"' if subject else "the pick")
        if stopped_at and not checkout.staged():
            state.skipped.append(stopped_at)
            state.save(checkout)
            done = checkout.attempt("cherry-pick", "--skip", git=git)
        elif done:
            # Such as a hook's refusal, or a conflict that rerere has staged for the person to see.
            break
        elif stopped_at:
            options = ("--allow-empty-message", "--cleanup=verbatim", "-C", stopped_at)
            checkout.run("commit", "-q", *options)
            continue
        else:
            done = checkout.attempt("cherry-pick", "--continue", git=git)
        if done.code and checkout.id("CHERRY_PICK_HEAD") in ("", stopped_at):
            break
    if done and done.code:
        raise Stop(f"git has stopped:\n{done.errors}\nTo go on: pickwick pick --continue")
    return ""


def category_of(typed: str, categories: Sequence[str]) -> str:
    if (category := category_meant(typed, categories) if typed else "") is None:
        raise Stop(f"{typed!r} is not a category here. -c takes one of: {', '.join(categories)}")
    return category


def refuse_overwriting(checkout: Checkout, onto: str, paths: Iterable[str]) -> None:
    if blocking := checkout.in_the_way(onto, paths):
        raise Stop(
            "the pick would overwrite these files, which git does not track."
            f" Move them, and run the command again:\n{outcomes.listed(blocking)}"
        )


def _refuse_work_in_progress(checkout: Checkout) -> None:
    if operation := checkout.operation:
        if checkout.branch in unfinished(checkout):
            raise Stop(
                f"a pick is in progress on {checkout.branch}."
                " Run `pickwick pick --continue` or `pickwick pick --abort` first"
            )
        end = "reset" if operation == "bisect" else "--abort"
        raise Stop(
            f"not picked: git {operation} is in progress. Finish it, or run: git {operation} {end}"
        )
    if changed := dict.fromkeys([*checkout.staged(), *checkout.unstaged()]):
        raise Stop(
            "not picked: these files have changes that are not committed."
            f" Commit them, or run `git stash`:\n{outcomes.listed(changed)}"
        )


def _check_branches(upstream: Upstream, target: str, reuse: str) -> None:
    for name in (target, *filter(None, [reuse])):
        if name == upstream.config.trunk:
            raise Stop(f"{name} is the trunk: name a release branch")
        if name not in upstream.tips:
            missing = NoSuchBranch(name, tuple(filter(upstream.is_release_branch, upstream.tips)))
            raise Stop(outcomes.refusal(missing, has_token=True) + upstream.fork_hint)


async def _plan(repo: LocalRepo, request: PickRequest, allow_reverted: bool) -> Plan:
    while isinstance(plan := await plan_pick(repo, request), Reverted) and allow_reverted:
        project = replace(request.project, kept={*request.project.kept, *plan.to_keep})
        request = replace(request, project=project)
    return plan


def _asked_for(request: PickRequest, plan: Clean | Conflict) -> tuple[int, str]:
    """The source's number, or 0, and its last commit in the plan."""
    source = request.source
    if isinstance(source, str):
        found = next((each for each in plan.sources if each.commit.id == source), plan.sources[-1])
        return found.number or 0, found.commit.id
    own = [each for each in plan.sources if each.number == source.number]
    return source.number, (own or plan.sources)[-1].commit.id


def _new_branch(checkout: Checkout, name: str) -> str:
    if name in unfinished(checkout):
        raise Stop(
            f"this pick is unfinished on the branch {name}. Run `git switch {name}`,"
            " then `pickwick pick --continue` or `pickwick pick --abort`"
        )
    names = (f"{name}-{n}" if n > 1 else name for n in count(1))
    return next(each for each in names if not checkout.id(HEADS + each))
