"""Fit the config to the branches and labels that a repository has."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bot.config import globs
from bot.config.labels import Labels
from bot.config.picks import Picks
from bot.config.templates import FIELD, fill
from bot.init.draft import Draft

_VERSIONED = re.compile(
    r"(?!(?:feat|fix|bug|hotfix|bump|update|upgrade|dep|renovate|backport|cherry|revert|test|wip))"
    r"(?:[a-z]+[-_/]){0,2}v?[0-9]+(?:[._-][0-9]+|[._]?x){1,2}(?:[-_.](?:lts|release|branch|dev))?",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    r"((?:needs?[ -])?(?:backport|cherry[ -]?pick)(?:[ -]to)?[ :/_-]+)(\S+)", re.IGNORECASE
)
_NO_BACKPORT = re.compile(
    r"(?:no|skip)[ _-]backport|backport[ :/_-]+(?:skip|none|not[ -](?:needed|required))", re.I
)
_NOTES = re.compile(r"(?:release[ _-]?notes?|changelog)(?::|/)", re.IGNORECASE)


def fit_branches(draft: Draft, branches: Sequence[str]) -> Iterator[str]:
    """The default patterns stay, unless they miss a release branch. Gives what to say."""
    usual, trunk = Picks().branches, draft.trunk
    wanted = [name for name in draft.targets if not FIELD.fullmatch(name) and name != trunk]
    if not wanted and not any(globs.matches(name, usual) for name in branches):
        wanted = [name for name in branches if _VERSIONED.fullmatch(name) and name != trunk]

    def example(name: str) -> str:
        return fill(name, dict.fromkeys(FIELD.findall(name), "1.0" if name.count("{") < 2 else "1"))

    if missed := [name for name in wanted if not globs.matches(example(name), usual)]:
        names = [*branches, *map(example, wanted)]
        used = [glob for glob in usual if any(globs.matches(name, (glob,)) for name in names)]
        patterns = list(dict.fromkeys([*used, *map(_like, missed)]))
        if cause := draft.put("picks", "branches", value=patterns):
            yield f"Set picks.branches yourself: {cause}."
    rules = draft.config.for_repository(draft.default_branch).picks
    if found := sorted(filter(rules.is_release_branch, branches)):
        more = f", and {len(found) - 10} more" if found[10:] else ""
        yield f"Release branches: {', '.join(found[:10])}{more}. picks.branches changes that."
    else:
        yield "No release branch was found. Name one like release/1.0, or set picks.branches."


def _like(branch: str) -> str:
    """A glob that takes the next release too."""
    glob = re.sub("[0-9]+", "+([0-9])", globs.escape(branch))
    return FIELD.sub(lambda field: "*" if field[1] == "branch" else "[0-9]*", glob)


def fit_labels(
    draft: Draft, labels: Sequence[str] | None, branches: Sequence[str]
) -> Iterator[str]:
    """`labels` are None if they could not be read. A gate that nobody can pass is left off."""
    prefixes = Counter(found[0] for name in labels or () if (found := _NOTES.match(name)))
    if any(map(Labels().topic, labels or ())):
        yield f'Each PR will need a "{Labels().prefix}" label.'
    elif prefixes:
        prefix = prefixes.most_common(1)[0][0]
        draft.put("labels", value={"mode": "advise", "prefix": prefix})
        yield f'PRs will be asked for a "{prefix}" label. To require one, set labels.mode.'
    else:
        draft.put("labels", "mode", value="off")
        unread = "the labels were not read, which takes GH_TOKEN and a remote on GitHub"
        why = unread if labels is None else "no label is for release notes"
        yield f"The label check is off: {why}."
    for name in labels or ():
        rules = draft.config.for_repository(draft.default_branch).picks
        if _NO_BACKPORT.fullmatch(name) and not draft.get("picks", "no_backport_label"):
            draft.put("picks", "no_backport_label", value=name)
        elif (found := _REQUEST.fullmatch(name)) and not rules.requested_branches(name):
            yield from _fit_request(draft, found, list(filter(rules.is_release_branch, branches)))


def _fit_request(draft: Draft, label: re.Match[str], releases: list[str]) -> Iterator[str]:
    """Only where one release branch has the label's ending, and no other bot's rules said more."""
    start, end = label.groups()
    version = end.removeprefix("v")
    same = [name for name in releases if re.fullmatch(rf"\D*{re.escape(version)}", name)]
    if draft.notes:
        return
    if end in releases and not draft.get("picks", "request_label"):
        form, branch = f"{start}{{branch}}", "that branch"
        cause = draft.put("picks", "request_label", value=form)
    elif len(same) == 1 and version[:1].isdigit():
        form = f"{label[0].removesuffix(version)}{{version}}"
        branch = f"{same[0].removesuffix(version)}{{version}}"
        cause = draft.put("picks", "label_branches", form, value=[branch])
    else:
        return
    if not cause:
        yield f'A label of the form "{form}" will ask for a pick onto {branch}.'
