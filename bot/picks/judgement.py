"""Whether a PR to a release branch is the change that it says it is."""

from collections.abc import Sequence
from typing import assert_never

from bot import git
from bot.commands.words import quote
from bot.config.picks import Picks
from bot.core.context import Context
from bot.core.pick_pulls import named_sources
from bot.core.together import each
from bot.git import limits, messages
from bot.github.checks import Conclusion, Verdict
from bot.github.models import Pull
from bot.picks.planning import NoSuchPull, source_named
from bot.picks.record import pick_behind

NOT_A_PICK = "Not a cherry-pick"
MOST_NAMED_PULLS = 25


def same(ctx: Context, commits: Sequence[str]) -> Verdict:
    return _verdict(ctx, "success", "The same change as its source", "same", commits=commits)


async def judgement(ctx: Context, rules: Picks, pull: Pull) -> Verdict:
    unmarked: dict[str, str | None] = {}
    async with ctx.git() as repo:
        if own := await pick_behind(ctx, pull):
            unmarked = own.unmarked
            names = [*own.request.prerequisites, own.request.commit or f"#{own.source}"]
        else:
            names = await _claims(ctx, repo, pull)
        if len(names) > limits.COMMITS_PER_PICK or sum("#" in n for n in names) > MOST_NAMED_PULLS:
            return _verdict(ctx, "neutral", "Too large to compare", "too_large")
        named = await each(source_named(ctx, name) for name in names)
        sources = [source for source in named if not isinstance(source, NoSuchPull)]
        if not sources:
            return _verdict(ctx, "neutral", NOT_A_PICK, "not_a_pick")
        trunk = ctx.repo.default_branch
        try:
            found = await git.check_fidelity(
                repo,
                pull.head.sha,
                pull.base.ref,
                trunk,
                sources,
                unmarked,
                rules.is_release_branch,
            )
        except git.TooLarge:
            conclusion: Conclusion = "failure" if own and own.is_draft else "neutral"
            return _verdict(ctx, conclusion, "Too large to compare", "too_large")
    return _in_words(ctx, found, unmarked)


async def _claims(ctx: Context, repo: git.Repo, pull: Pull) -> list[str]:
    """The sources that a hand-made PR names, in its text or its commits."""
    named = named_sources(pull, ctx.repo.full_name)
    base = await repo.tip(pull.base.ref) or pull.base.sha
    commits = await repo.commits([pull.head.sha], [base])
    origins = [ids[-1] for commit in commits if (ids := messages.origins(commit.message))]
    names = [*(f"#{number}" for number in named.numbers), *named.commits, *origins]
    subjects = (commit.number for commit in commits if len(commit.parents) == 1)
    return list(dict.fromkeys(names or (f"#{n}" for n in subjects if n and n != pull.number)))


def _in_words(ctx: Context, found: git.Fidelity, unmarked: dict[str, str | None]) -> Verdict:
    match found:
        case git.Same():
            return same(ctx, [source.commit.id for source in found.sources])
        case git.Differs():
            return _verdict(ctx, "neutral", "Differs from its source", "differs", found=found)
        case git.Unresolved():
            lines = [f"acknowledge {quote(path)}" for path in found.paths if path in unmarked]
            title = "Has unresolved conflicts"
            return _verdict(ctx, "failure", title, "unresolved", paths=found.paths, lines=lines)
        case git.Reverted():
            return _verdict(ctx, "failure", "Its source was reverted", "reverted", found=found)
        case git.NotOnTrunk() | git.NoSuchBranch():
            return _verdict(ctx, "neutral", "Its source was not found", "not_on_trunk")
    assert_never(found)


def _verdict(
    ctx: Context, conclusion: Conclusion, title: str, message: str, **values: object
) -> Verdict:
    return Verdict(conclusion, title, ctx.render(f"picks/fidelity:{message}", **values))
