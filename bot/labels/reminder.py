"""The one comment that asks for a label, with the likeliest labels first."""

import re
from collections import Counter
from collections.abc import Sequence
from math import sqrt

from bot.commands.words import quote
from bot.concurrency import both
from bot.config.labels import Labels
from bot.github.labels import list_labels
from bot.github.models import ChangedFile, Label, Pull
from bot.runtime.context import Context

# Words that mean one thing in a label and in a path or title.
_SYNONYMS = {
    "documentation": "doc",
    "md": "doc",
    "rst": "doc",
    "readme": "doc",
    "testing": "test",
    "workflow": "ci",
    "cmake": "build",
    "cmakelist": "build",
    "makefile": "build",
    "fix": "bug",
    "fixe": "bug",
    "bugfix": "bug",
    "feat": "feature",
    "perf": "performance",
}

# Labels shown open; the others are folded away.
MAX_SHOWN = 4
MAX_FOLDED = 300


def _likeliest_first(
    labels: Sequence[Label], rules: Labels, title: str, paths: Sequence[str]
) -> list[Label]:
    in_title = _words(title)
    in_paths = Counter(word for path in paths for word in _words(path))
    topics = {label: _words(rules.topic(label.name) or label.name) for label in labels}
    # A word that many labels share, such as "backend", tells little.
    labels_with = Counter(word for words in topics.values() for word in words)

    def evidence(word: str) -> float:
        return (word in in_title) + in_paths[word] / max(len(paths), 1)

    def score(label: Label) -> float:
        words = topics[label]
        named = sum(evidence(word) / labels_with[word] for word in words) / sqrt(len(words) or 1)
        described = max(map(evidence, _words(label.description or "")), default=0)
        return named + described / 10

    return sorted(labels, key=lambda label: (-score(label), label.name.casefold()))


def _words(text: str) -> set[str]:
    stems = (word.removesuffix("s") or word for word in re.findall(r"[^\W_]{2,}", text.lower()))
    return {_SYNONYMS.get(stem, stem) for stem in stems}


async def reminder_text(ctx: Context, rules: Labels, pull: Pull) -> str:
    # A hundred paths say enough about a PR to order a list by.
    first_files = ctx.github.get("pulls/{n}/files?per_page=100", list[ChangedFile], n=pull.number)
    existing, files = await both(list_labels(ctx.github), first_files)
    passing = set(rules.passing(label.name for label in existing))
    topics = [
        label
        for label in existing
        if label.name in passing and label.name.casefold() != rules.none_label.casefold()
    ]
    ranked = _likeliest_first(topics, rules, pull.title, [file.filename for file in files])
    commands = [f"label {quote(label.name)}" for label in ranked]
    return ctx.render(
        "labels/messages:reminder",
        labels=rules,
        shown=commands[:MAX_SHOWN],
        folded=commands[MAX_SHOWN:][:MAX_FOLDED],
        opt_out=f"label {quote(rules.none_label)}",
    )
