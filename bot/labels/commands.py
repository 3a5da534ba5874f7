"""`label` and `unlabel`."""

from bot.commands.call import Call
from bot.commands.grammar import Command
from bot.commands.words import quote, sentence
from bot.config.model import Config
from bot.config.section import matches
from bot.core.task import Task
from bot.core.together import both
from bot.github.labels import add_labels, create_label, list_labels
from bot.github.models import Issue, Pull, Thread
from bot.labels import gate
from bot.labels.names import resolve
from bot.spelling import nearest

MOST_SUGGESTIONS = 5
MOST_WORDS = 60


async def _label(call: Call) -> None:
    if _refuses_outright(call):
        return
    github, rules = call.ctx.github, call.config.labels
    thread, labels = await both(_thread(call), list_labels(github))
    existing = [label.name for label in labels]
    has_none = rules.none_label.casefold() in map(str.casefold, existing)
    names = _permitted(call, existing if has_none else [*existing, rules.none_label])
    if not names:
        return
    if rules.none_label in names and not has_none:
        await create_label(github, rules.none_label, "ededed", "Left out of the release notes")
    await add_labels(github, call.number, [n for n in names if n not in thread.label_names])
    await _finish(call, thread, names, "labelled")


async def _unlabel(call: Call) -> None:
    if _refuses_outright(call):
        return
    github = call.ctx.github
    thread, labels = await both(_thread(call), list_labels(github))
    names = _permitted(call, [label.name for label in labels])
    for name in names:
        if name in thread.label_names:
            await github.delete("issues/{n}/labels/{name}", n=call.number, name=name)
    if names:
        await _finish(call, thread, names, "unlabelled")


def _refuses_outright(call: Call) -> bool:
    """What needs no look at GitHub to be turned down."""
    if not call.rights.at_least("triage") and not call.origin.by_author:
        call.explain("labels/messages:refused", call=call, names=[], line=call.line.written())
    elif len(call.line.operands) > MOST_WORDS:
        call.explain("labels/messages:too_many_words", most=MOST_WORDS)
    else:
        return False
    return True


async def _thread(call: Call) -> Thread:
    if call.origin.on_pull:
        return await call.ctx.pull(call.number)
    return await call.ctx.github.get("issues/{n}", Issue, n=call.number)


def _permitted(call: Call, existing: list[str]) -> list[str]:
    """The labels meant that this person may change. The others are explained."""
    verb = call.line.command.name
    if call.line.unbalanced or not call.line.operands:
        _suggest(call, sentence(call.line.operands), existing)
        return []
    meant = resolve(call.line.operands, existing)
    for typed in meant.unknown[:MOST_SUGGESTIONS]:
        _suggest(call, typed, existing)
    refused = [name for name in meant.found if not _may_change(call, name)]
    if refused:
        line = " ".join([verb, *map(quote, refused)])
        call.explain("labels/messages:refused", call=call, names=refused, line=line)
    return [name for name in meant.found if name not in refused]


def _may_change(call: Call, name: str) -> bool:
    rules = call.config.labels
    open_to_authors = rules.passing([name]) or matches(name, rules.allow, ignore_case=True)
    return call.rights.at_least("triage") or bool(open_to_authors)


def _suggest(call: Call, typed: str, existing: list[str]) -> None:
    rules = call.config.labels
    near = nearest(typed, existing, count=MOST_SUGGESTIONS)
    by_topic = {rules.topic(name): name for name in existing if rules.topic(name)}
    near = [by_topic[topic] for topic in nearest(rules.topic(typed) or typed, by_topic)] + near
    names = list(dict.fromkeys(near or rules.passing(existing)))[:MOST_SUGGESTIONS]
    call.explain(
        "labels/messages:unknown",
        typed=typed,
        unbalanced=call.line.unbalanced,
        commands=[f"{call.line.command.name} {quote(name)}" for name in names],
    )


async def _finish(call: Call, thread: Thread, names: list[str], message: str) -> None:
    call.done(f"labels/messages:{message}", quiet=True, names=names)
    if not isinstance(thread, Pull):
        return
    # The events that follow name the bot as the labeller, and are dropped.
    tasks = [
        Task("pick.label", {"number": thread.number, "label": name, "user": call.user})
        for name in names
        if call.config.picks.requested_branch(name)
    ]
    if call.config.labels.passing(names):
        tasks.append(gate.check.task(sha=thread.head.sha, number=thread.number, relabelled=True))
    await call.ctx.enqueue(*tasks)


def _who(config: Config) -> str:
    also = " and allow-listed" if config.labels.allow else ""
    return f"Triage access or more; a PR's author for release-notes{also} labels"


LABEL = Command(
    "label",
    "Add labels that exist.",
    _label,
    who=_who,
    aliases=("labels", "add-label"),
    operands="LABEL…",
)
UNLABEL = Command(
    "unlabel", "Remove labels.", _unlabel, who=_who, aliases=("remove-label",), operands="LABEL…"
)
