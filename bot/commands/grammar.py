"""How a command is declared, and how a line is read against the declarations."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from bot.commands.words import Word, plain_dashes, quote, sentence, split
from bot.config.model import Config
from bot.config.section import Role
from bot.github import markers
from bot.spelling import nearest

if TYPE_CHECKING:
    from bot.commands.context import CommandContext

MAX_LINE_CHARACTERS = 1000
# Guessing what each of hundreds of unknown options means would take long, and help nobody.
_MAX_PROBLEMS = 10


@dataclass(frozen=True)
class Option:
    # The first is the one that help shows.
    flags: tuple[str, ...]
    about: str
    # What help calls the value. Without it, the option is a switch.
    value: str = ""
    takes: Literal["one", "many", "paths", "text"] = "one"
    required: Callable[[Config], bool] = lambda _: False
    choices: Callable[[Config], Sequence[str]] = lambda _: ()

    @property
    def is_list(self) -> bool:
        return self.takes in ("many", "paths")

    @property
    def usage(self) -> str:
        return f"{self.flags[0]} {self.value}{'…' if self.is_list else ''}".strip()


@dataclass(frozen=True)
class Command:
    name: str
    about: str
    run: Callable[["CommandContext"], Awaitable[None]]
    # Who may, in words, for help. `role` and the handler do the checking.
    who: Callable[[Config], str] = lambda _: "Anyone"
    role: Role | None = None
    where: Literal["pull", "issue", "anywhere"] = "anywhere"
    aliases: tuple[str, ...] = ()
    # What help calls the words before any option. Without it, there may be none.
    operands: str = ""
    # Which leading words are operands, if not all.
    is_operand: Callable[[str], bool] | None = None
    # Its operands are a sentence, which goes on after an option and may have words with dashes.
    has_free_text: bool = False
    options: tuple[Option, ...] = ()
    # The values that make a wrong line work, for the reply to offer.
    correct: Callable[["CommandContext"], Awaitable[dict[Option, list[str]]]] | None = None
    # It stops earlier commands that have not run yet, so it need not wait for them.
    may_overtake: bool = False

    def usage(self, config: Config) -> str:
        options = [
            option.usage if option.required(config) else f"[{option.usage}]"
            for option in self.options
        ]
        return " ".join(filter(None, [self.name, self.operands, *options]))


@dataclass(frozen=True)
class Problem:
    """What is wrong with a line. `kind` names a macro in `messages.md.j2`."""

    kind: str
    typed: str = ""
    guess: str = ""


@dataclass
class CommandLine:
    command: Command
    operands: list[Word] = field(default_factory=list)
    values: dict[Option, list[str]] = field(default_factory=dict)
    wants_help: bool = False
    # As in `/backport 1.0`, where the first option's values need no flag.
    has_slash: bool = False
    unbalanced: bool = False
    # The values are then our best guess, good only for a corrected line.
    problems: list[Problem] = field(default_factory=list)

    @property
    def meaning(self) -> str:
        """The same for two lines that differ only in how they are typed."""
        kinds = [problem.kind + problem.typed for problem in self.problems]
        return (
            f"{self.written()} {kinds} {self.wants_help} {self.unbalanced}" + "/" * self.has_slash
        )

    @property
    def digest(self) -> str:
        return markers.digest(self.meaning)

    def has(self, option: Option) -> bool:
        return option in self.values

    def many(self, option: Option) -> list[str]:
        return self.values.get(option, [])

    def one(self, option: Option) -> str:
        return next(iter(self.many(option)), "")

    def written(self, changes: dict[Option, list[str]] | None = None) -> str:
        """The line in its clean form, for a reply to offer."""
        values = self.values | (changes or {})
        parts = [self.command.name, *(quote(word.text) for word in self.operands)]
        for option in self.command.options:
            if option in values and (values[option] or not option.value):
                parts += [option.flags[0], *map(quote, values[option])]
        return " ".join(parts)


def parse(text: str, commands: Sequence[Command]) -> CommandLine | None:
    """None if the line is only talk, such as thanks."""
    found = _verb(text[:MAX_LINE_CHARACTERS].removeprefix("/"), commands)
    if found is None:
        return None
    line, rest = found
    line.has_slash = text.startswith("/")
    if len(text) > MAX_LINE_CHARACTERS:
        line.problems.append(Problem("too_long", str(MAX_LINE_CHARACTERS)))
        return line
    words = split(rest)
    line.unbalanced = words.unbalanced
    command = line.command
    groups: list[list[Word]] = [[]]
    for word in words.words:
        if command.has_free_text and word.is_flag and not _is_known(command, word.text):
            word = Word(word.typed)
        if word.is_flag:
            groups.append([])
        is_text = command.has_free_text and len(groups[-1]) > 1
        groups[0 if is_text else -1].append(word)
    if line.has_slash and command.is_operand:
        _flag_branches(command, groups)
    leading = groups[0] if command.operands else []
    if accepts := command.is_operand:
        leading = list(takewhile(lambda word: word.is_filler or accepts(word.text), leading))
    line.operands = _meaningful(leading) if accepts else leading
    _refuse_extra(line, extra := groups[0][len(leading) :])
    for flag, *values in groups[1:]:
        if len(line.problems) < _MAX_PROBLEMS:
            _take_option(line, flag.text, values)
    if line.problems:
        _guess_first_option(line, extra)
    return line


def _flag_branches(command: Command, groups: list[list[Word]]) -> None:
    """A bare number is a branch here, and only `#12` or an address is a PR."""
    words = [w for w in _meaningful(groups[0]) if w.text.lower() not in ("to", "onto", "into")]
    groups[0] = [word for word in words if word.text.startswith(("#", "http"))]
    if branches := [word for word in words if word not in groups[0]]:
        groups.insert(1, [Word(command.options[0].flags[0].lstrip("-"), is_flag=True), *branches])


def _is_known(command: Command, flag: str) -> bool:
    names = ("help", *(name for option in command.options for name in option.flags))
    return _squeeze(flag) in map(_squeeze, names)


def _guess_first_option(line: CommandLine, leading: list[Word]) -> None:
    """For the corrected line: `cherry-pick to release/1.0` has only left out its `--onto`."""
    likely = [_bare(word.text) for word in leading if re.search(r"[0-9/]", word.text)]
    for option in line.command.options[:1]:
        if likely and option.value and not line.has(option):
            line.values[option] = likely if option.takes == "many" else likely[:1]


def _verb(text: str, commands: Sequence[Command]) -> tuple[CommandLine, str] | None:
    verbs = {_squeeze(name): c for c in commands for name in (c.name, *c.aliases)}
    text = re.sub(r"^(?:please|pls|kindly)\b,?\s*", "", text, flags=re.I)
    # The longer first: `cherry pick` is one verb.
    attempts = [
        (_squeeze(found[1]), found[1], text[found.end() :])
        for pattern in (r"(\w+\s+\w+)(?![\w-])[:.!?]*", r"([^\s:=.,!?\"“'‘]+)[:=.,!?]*")
        if (found := re.match(pattern, text))
    ]
    for verb, _, rest in attempts:
        if verb in verbs:
            return CommandLine(verbs[verb]), rest
    for verb, typed, rest in reversed(attempts):
        # Short words are near everything: `hello` is no slip for `help`, nor `not` for `notes`.
        for guess in nearest(verb, verbs, cutoff=0.8) if len(verb) > 3 else []:
            problem = Problem("unknown_command", typed, verbs[guess].name)
            return CommandLine(verbs[guess], problems=[problem]), rest
    return None


def _squeeze(verb: str) -> str:
    return re.sub(r"[\s_-]", "", plain_dashes(verb)).lower()


def _take_option(line: CommandLine, flag: str, words: list[Word]) -> None:
    if flag in ("h", "help"):
        line.wants_help = True
        return
    known = {name.lstrip("-"): option for option in line.command.options for name in option.flags}
    option = next((known[name] for name in known if _squeeze(name) == _squeeze(flag)), None)
    if option is None:
        option = next((known[guess] for guess in nearest(flag, known)), None)
        typed = ("--" if len(flag) > 1 else "-") + flag
        line.problems.append(Problem("unknown_option", typed, option.flags[0] if option else ""))
    if option is None:
        return
    values = _values(line, option, words)
    if option.value and not values:
        line.problems.append(Problem("no_value", option.flags[0]))
        return
    merged = list(dict.fromkeys([*line.many(option), *values]))
    if not option.is_list and len(merged) > 1:
        line.problems.append(Problem("given_twice", option.flags[0]))
    line.values[option] = merged if option.is_list else merged[:1]


def _values(line: CommandLine, option: Option, words: list[Word]) -> list[str]:
    if option.takes == "text":
        return [text] if (text := sentence(words)) else []
    if option.takes == "paths":
        # A quoted one may have spaces, commas and brackets.
        paths = (w.text if w.is_quoted else w.text.rstrip(".;!…") for w in _meaningful(words))
        return list(filter(None, paths))
    if option.takes == "many":
        names = [part for word in _meaningful(words) for part in re.split(r"[\s,]+", word.text)]
        return [name for part in names if (name := _bare(part))]
    taken = words[:1] if option.value else []
    _refuse_extra(line, words[len(taken) :])
    return [name for word in taken if (name := _bare(word.text))]


def _refuse_extra(line: CommandLine, words: list[Word]) -> None:
    if extra := _meaningful(words):
        line.problems.append(Problem("extra_words", sentence(extra)))


def _meaningful(words: list[Word]) -> list[Word]:
    return [word for word in words if not word.is_filler]


def _bare(value: str) -> str:
    """Without the braces of a usage line, or the punctuation of a sentence."""
    return plain_dashes(value).rstrip(".;!?…").strip("{}<>[]")
