"""`label` and `unlabel`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from bot.commands.context import CommandContext
from bot.commands.grammar import Command
from bot.commands.words import Word, plain_dashes, quote, sentence
from bot.concurrency import both
from bot.config.globs import matches
from bot.config.labels import Labels
from bot.config.model import Config
from bot.domain.tasks import apply_request_label
from bot.github.labels import add_labels, create_label, list_labels, remove_label
from bot.github.models import Issue, Pull, Thread
from bot.labels import gate
from bot.spelling import nearest

MAX_SUGGESTIONS = 5
MAX_WORDS = 60

# A label has 50 characters at most. The rest is room for stray spaces.
_MAX_CHARACTERS = 60


async def _label(call: CommandContext) -> None:
    if _refuses_outright(call):
        return
    github, rules = call.ctx.github, call.config.labels
    thread, labels = await both(_thread(call), list_labels(github))
    existing = [label.name for label in labels]
    has_none = rules.none_label.casefold() in map(str.casefold, existing)
    names = _permitted(call, existing if has_none else [*existing, rules.none_label])
    if not names:
        return
    names = [name for name in names if name not in rules.outweighed(names)]
    if rules.none_label in names and not has_none:
        await create_label(github, rules.none_label, "ededed", "Left out of the release notes")
    await add_labels(github, call.number, [n for n in names if n not in thread.label_names])
    # Afterwards, so that the gate passes throughout.
    for name in _contradicted(rules, names, thread.label_names):
        await remove_label(github, call.ctx.records, call.number, name)
    await _finish(call, thread, names, "labelled")


async def _unlabel(call: CommandContext) -> None:
    if _refuses_outright(call):
        return
    github = call.ctx.github
    thread, labels = await both(_thread(call), list_labels(github))
    names = _permitted(call, [label.name for label in labels], thread.label_names)
    for name in names:
        if name in thread.label_names:
            await remove_label(github, call.ctx.records, call.number, name)
    if names:
        await _finish(call, thread, names, "unlabelled")


def _contradicted(rules: Labels, new: list[str], present: list[str]) -> list[str]:
    """A change is in the notes or it is not, and the newer word counts."""
    if any(map(rules.is_none, new)):
        return rules.topics(present)
    return list(filter(rules.is_none, present)) if rules.topics(new) else []


def _refuses_outright(call: CommandContext) -> bool:
    """What needs no look at GitHub to be turned down."""
    if not call.rights.at_least("triage") and not call.origin.by_author:
        call.explain("labels/messages:refused", call=call, names=[], line=call.line.written())
    elif len(call.line.operands) > MAX_WORDS:
        call.explain("labels/messages:too_many_words", limit=MAX_WORDS)
    else:
        return False
    return True


async def _thread(call: CommandContext) -> Thread:
    if call.origin.on_pull:
        return await call.ctx.pull(call.number)
    return await call.ctx.github.get("issues/{n}", Issue, n=call.number)


def _permitted(call: CommandContext, existing: list[str], likely: Sequence[str] = ()) -> list[str]:
    """The labels meant that this person may change. The others are explained."""
    verb = call.line.command.name
    if call.line.unbalanced or not call.line.operands:
        _suggest(call, sentence(call.line.operands), existing)
        return []
    short = _short_names(call.config, existing) | _short_names(call.config, likely)
    resolved = resolve(call.line.operands, existing, short)
    for typed in resolved.unknown[:MAX_SUGGESTIONS]:
        _suggest(call, typed, existing)
    refused = [name for name in resolved.found if not _may_change(call, name)]
    if refused:
        line = " ".join([verb, *map(quote, refused)])
        call.explain("labels/messages:refused", call=call, names=refused, line=line)
    return [name for name in resolved.found if name not in refused]


def _short_names(config: Config, labels: Iterable[str]) -> dict[str, str]:
    """`docs` for `release notes: docs` or `area/docs`, if only one label ends so."""
    fitting = defaultdict(list)
    for name in labels:
        # A guess must not ask for a pick.
        if not config.picks.requested_branches(name):
            fitting[_fold(config.labels.topic(name) or re.split("[:/]", name)[-1])].append(name)
    return {short: names[0] for short, names in fitting.items() if short and len(names) == 1}


def _may_change(call: CommandContext, name: str) -> bool:
    rules = call.config.labels
    open_to_authors = rules.passing([name]) or matches(name, rules.allow, ignore_case=True)
    return call.rights.at_least("triage") or bool(open_to_authors)


def _suggest(call: CommandContext, typed: str, existing: list[str]) -> None:
    rules = call.config.labels
    near = nearest(typed, existing, count=MAX_SUGGESTIONS)
    by_topic = {rules.topic(name): name for name in existing if rules.topic(name)}
    near = [by_topic[topic] for topic in nearest(rules.topic(typed) or typed, by_topic)] + near
    names = list(dict.fromkeys(near or rules.passing(existing)))[:MAX_SUGGESTIONS]
    call.explain(
        "labels/messages:unknown",
        typed=typed,
        unbalanced=call.line.unbalanced,
        commands=[f"{call.line.command.name} {quote(name)}" for name in names],
    )


async def _finish(call: CommandContext, thread: Thread, names: list[str], message: str) -> None:
    call.done(f"labels/messages:{message}", quiet=True, names=names)
    if not isinstance(thread, Pull):
        return
    # The events that follow name the bot as the labeller, and are dropped.
    tasks = [
        apply_request_label.task(number=thread.number, label=name, user=call.user)
        for name in names
        if call.config.picks.requested_branches(name)
    ]
    if call.config.labels.passing(names):
        tasks.append(gate.check.task(sha=thread.head.sha, number=thread.number, relabelled=True))
    await call.ctx.enqueue(*tasks)


def _who(config: Config) -> str:
    also = " and allow-listed" if config.labels.allow else ""
    return f"Triage access or more; a PR's author for release-notes{also} labels"


LABEL = Command(
    "label",
    "Add existing labels.",
    _label,
    who=_who,
    aliases=("labels", "add-label"),
    operands="LABEL…",
)
UNLABEL = Command(
    "unlabel", "Remove labels.", _unlabel, who=_who, aliases=("remove-label",), operands="LABEL…"
)


@dataclass
class Resolved:
    found: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def resolve(
    words: Sequence[Word], labels: Iterable[str], short: Mapping[str, str] | None = None
) -> Resolved:
    """Quotes are optional. A phrase counts only if labels account for all of its words."""
    names = list(labels)
    # An exact name comes first, where two differ only in their spaces.
    known = {_fold(name): name for name in reversed(names)} | {n.casefold(): n for n in names}
    known = {**(short or {}), **known}
    resolved = Resolved()
    for run in _runs(words):
        whole = _cover(run, known)
        for phrase in [run] if whole else _phrases(run):
            if covered := whole or _cover(phrase, known):
                resolved.found += [name for name in covered if name not in resolved.found]
            else:
                resolved.unknown.append(sentence(list(phrase)))
    return resolved


def _fold(name: str) -> str:
    plain = plain_dashes(name).replace("’", "'").casefold()
    return re.sub(r"\s*([:,])\s*", r"\1", " ".join(plain.split()))


def _runs(words: Sequence[Word]) -> Iterator[list[Word]]:
    """Each quoted word alone, and the bare words between them together."""
    bare: list[Word] = []
    for word in [*words, None]:
        if word and not word.is_quoted:
            bare.append(word)
            continue
        if not all(each.is_filler for each in bare):
            yield bare
        bare = []
        if word:
            yield [word]


def _phrases(run: Sequence[Word]) -> list[list[Word]]:
    phrases: list[list[Word]] = []
    for word in run:
        if word.after_comma or not phrases:
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def _cover(words: Sequence[Word], known: dict[str, str]) -> list[str] | None:
    """The labels that the words spell from end to end, preferring longer names."""
    covers: dict[int, list[str]] = {len(words): []}
    for start in reversed(range(len(words))):
        lengths = accumulate(len(word.text) + 1 for word in words[start:])
        most = sum(1 for _ in takewhile(lambda length: length <= _MAX_CHARACTERS, lengths))
        for end in range(start + most, start, -1):
            if end in covers and (name := _lookup(sentence(list(words[start:end])), known)):
                covers[start] = [name, *covers[end]]
                break
        else:
            if words[start].is_filler and start + 1 in covers:
                covers[start] = covers[start + 1]
    return covers.get(0) or None


def _lookup(text: str, known: dict[str, str]) -> str | None:
    return (
        known.get(text.casefold()) or known.get(_fold(text)) or known.get(_fold(text.rstrip(".!")))
    )
