"""Push a finished pick and open its PR, or say how. Any step can be run again."""

import shlex
from collections.abc import Awaitable
from itertools import count
from urllib.parse import quote, urlencode

from bot.clone.checkout import Checkout, Stop
from bot.clone.remotes import Api, Remote, Site, open_api, push_remote
from bot.clone.start import Say
from bot.clone.state import State
from bot.config.picks import Picks
from bot.domain.pick_pulls import claim_of
from bot.domain.picks import Pick
from bot.domain.requests import Request
from bot.git.repo import HEADS
from bot.github.errors import Refused
from bot.github.labels import add_labels
from bot.github.models import Pull
from bot.github.pulls import PullLookup
from bot.github.reviewers import copy_reviewers, request_reviews
from bot.picks.description import Publication, Wording, pull_body
from bot.picks.labelling import labels_for_pick, milestone_for_pick
from bot.runtime.configs import fetch_config

# Browsers and GitHub refuse an address that is much longer.
_MAX_ADDRESS = 6000


async def publish(
    checkout: Checkout, site: Site, state: State, change: Publication, say: Say
) -> None:
    has_remote = state.remote in checkout.run("remote").split()
    project = Remote(checkout, site, state.remote) if has_remote else None
    async with open_api(project) as api:
        if not (project and api):
            return say(_steps(checkout, project, state, change))
        fork = push_remote(project, state.branch)
        if not (pushed_to := fork.repository(push=True)):
            raise Stop(
                f"nothing was pushed: the remote {fork.name} is not on {site.web}. Name your fork"
                " with `git config remote.pushDefault NAME`, then: pickwick pick --continue"
            )
        # The same address may be an old name of the project.
        is_own = pushed_to.lower() == project.repository().lower()
        owner = api.ref.owner if is_own else pushed_to.partition("/")[0]
        config = (await fetch_config(api.account, api.ref, api.github)).parse(api.ref)
        me, source = await api.account.identity(), await _source_pull(api, state)
        title, body = _texts(state, change, source, me.login)
        branch = _push(fork, state, change)
        say(f"Pushed to {fork.name} as {branch}.")

        github, head = api.github, f"{owner}:{branch}"
        others = await github.all("pulls{?state,base}", Pull, state="open", base=state.target)
        content = {"title": title, "body": body, "head": head, "base": state.target}
        try:
            pull = await github.write("POST", "pulls", content, Pull)
        except Refused as refusal:
            found = await github.all("pulls{?head,state}", Pull, head=head, state="open")
            if "already exists" not in refusal.message or not found:
                raise Stop(f"{refusal}\n{_opening(project, fork, state, title, body)}") from None
            pull = found[0]
        say(f"Its PR is open: {pull.html_url}")
        for other in others:
            claimed = claim_of(other, me, api.ref.full_name).numbers
            if other.number != pull.number and state.number in claimed:
                say(f"{other.html_url} is a pick of #{state.number} too. Close one of the two.")

        number = pull.number
        labels = await labels_for_pick(github, me, config, source)
        assignees = {"assignees": [me.login]}
        names = [name.lstrip("@") for name in config.picks.reviewers]
        names = [name for name in names if name.lower() != me.login.lower()]
        allowed = {
            "label it": await _allowed(add_labels(github, number, labels)),
            "assign it": await _allowed(
                github.send("POST", "issues/{n}/assignees", assignees, n=number)
            ),
            "ask for reviews": not names or await _allowed(request_reviews(github, number, names)),
        }
        if milestone := milestone_for_pick(config, source):
            step = github.send("PATCH", "issues/{n}", milestone, n=number)
            allowed["set its milestone"] = await _allowed(step)
        if source and config.picks.copy_reviewers:
            await copy_reviewers(github, source, pull)
        refused = [what for what in allowed if not allowed[what]]
        if refused:
            copied = " The bot adds the release-notes labels." if "label it" in refused else ""
            say(f"GitHub did not let you {' or '.join(refused)}.{copied}")
    state.forget(checkout)


async def _allowed(step: Awaitable[object]) -> bool:
    try:
        await step
    except Refused:
        return False
    return True


async def _source_pull(api: Api, state: State) -> Pull | None:
    number = state.number
    if not state.is_pull:
        found = await PullLookup(api.github, api.ref.full_name).by_commit([state.commit])
        number = found[state.commit].number if found else 0
    return await api.github.find("pulls/{n}", Pull, n=number) if number else None


def _texts(state: State, change: Publication, source: Pull | None, user: str) -> tuple[str, str]:
    """They have no marker, which counts only in the bot's own PRs."""
    first = next(filter(state.is_asked_for, change.sources))
    named = source if source and source.number == state.number else first
    rules = Picks(title=state.title, body=state.body)
    wording = Wording.of(rules, state.target, change.sources, named)
    contents = change.contents
    pick = Pick(
        state.number,
        state.target,
        Request(user, state.category, state.fixes),
        sources=contents.sources,
        inexact_paths=contents.inexact_paths,
        alteration=contents.alteration,
    )
    return wording.title, pull_body(pick, change, wording)


def _push(remote: Remote, state: State, change: Publication) -> str:
    """Never by force. Where the name holds other work, a number is added to it."""
    checkout = remote.checkout
    ours = checkout.run("rev-list", f"{change.onto}..{change.head}").split()
    tips = remote.branches(f"{HEADS}{state.branch}*", push=True)
    names = (f"{state.branch}-{n}" if n > 1 else state.branch for n in count(1))
    name = next(each for each in names if tips.get(each, change.head) in ours)
    if tips.get(name) == change.head:
        return name
    options = ("-q", "-u", "--no-follow-tags", "--", remote.name)
    done = checkout.attempt(
        "push", *options, f"{HEADS}{state.branch}:{HEADS}{name}", git=remote.git
    )
    if done.code:
        raise Stop(
            f"the pick is committed, but {remote.name} refused the push:\n{done.errors}\n"
            f"Push it yourself: {_push_line(remote.name, state)}\n"
            "Or name your fork's remote: git config remote.pushDefault NAME\n"
            "Then run: pickwick pick --continue"
        )
    return name


def _push_line(remote: str, state: State) -> str:
    return shlex.join(["git", "push", "-u", remote, state.branch])


def _steps(checkout: Checkout, project: Remote | None, state: State, change: Publication) -> str:
    title, body = _texts(state, change, None, "")
    if project is None:
        fork, why = None, "This clone has no remote."
    else:
        fork, why = push_remote(project, state.branch), "There is no token."
        if not project.repository():
            why = f"{project.name} is not on {project.site.web}, which GH_API_URL can change."
    rows = [
        f"The pick is committed on {state.branch}, and not pushed. {why} To finish by hand:",
        f"  {_push_line(fork.name if fork else 'REMOTE', state)}",
        _opening(project, fork, state, title, body),
    ]
    if project and project.repository():
        rows += [
            "Or let Pickwick push it and open the PR:",
            "  GH_TOKEN=$(gh auth token) pickwick pick --continue",
        ]
    return "\n".join(rows)


def _opening(
    project: Remote | None, fork: Remote | None, state: State, title: str, body: str
) -> str:
    """The page that opens the PR, or else the words to put in it."""
    text = "\n".join(f"  {row}".rstrip() for row in [title, "", *body.split("\n")])
    by_hand = f"Open a PR against {state.target}, with this title and description:"
    if not (project and fork and (name := project.repository())):
        return f"{by_hand}\n{text}"
    owner = (fork.repository(push=True) or name).partition("/")[0]
    head = state.branch if owner == name.partition("/")[0] else f"{owner}:{state.branch}"
    page = f"{project.site.web}/{name}/compare/{quote(f'{state.target}...{head}', safe='/:')}"
    filled = f"{page}?{urlencode({'quick_pull': 1, 'title': title, 'body': body})}"
    if len(filled) > _MAX_ADDRESS:
        return f"{by_hand}\n{text}\nThe page for that is {page}"
    return f"Open its PR on this page, which has the title and description:\n  {filled}"
