"""Other bots' regular expressions and templates, in Pickwick's forms. None where there is none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_ATOM = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|\((?:\?P?<\w+>|\?:|\?)?|.", re.DOTALL)
_QUANTIFIER = re.compile(r"(?:([*+?]|\{[0-9,]+\})\??)?")
_PLACEHOLDER = re.compile(r"\$?\{\{\{?\s*(.*?)\s*\}?\}\}|\$?\{([\w.]+)\}")
_SETS = {r"\d": "[0-9]", r"\w": "[[:alnum:]_]", r"\s": " ", r"\S": "@([! ]|/)", ".": "@(?|/)"}
_ANYTHING = "*(?|/)"
_MAX_CHARACTERS = 500


@dataclass(frozen=True)
class _Atom:
    text: str
    quantifier: str
    # A group's choices.
    inside: list[list["_Atom"]] | None = None

    @property
    def literal(self) -> str | None:
        """People leave the dots of a version unescaped."""
        if self.text in (" ", r"\s"):
            return " "
        is_plain = re.fullmatch(r"\\\W|[^\\\[(|{}]", self.text) and not self.quantifier
        return self.text[-1] if is_plain else None

    @property
    def is_digit(self) -> bool:
        if self.inside:
            return all(choice and choice[0].is_digit for choice in self.inside)
        return self.text in (r"\d", "[0-9]", "[1-9]", "[0-9.]", r"[\d.]") or self.text.isdigit()

    @property
    def captures(self) -> bool:
        return self.text == "(" or (self.text.endswith(">") and self.inside is not None)


def _parse(pattern: str) -> list[list[_Atom]] | None:
    """Its choices. Lookarounds and flags are not understood."""
    groups: list[tuple[str, list[list[_Atom]]]] = [("", [[]])]
    position = 0
    while len(pattern) <= _MAX_CHARACTERS and (found := _ATOM.match(pattern, position)):
        text, position, inside = found[0], found.end(), None
        if text == "(?" or (text == ")" and len(groups) == 1):
            return None
        if text.startswith("("):
            groups.append((text, [[]]))
        elif text == "|":
            groups[-1][1].append([])
        else:
            if text == ")":
                text, inside = groups.pop()
            repeat = _QUANTIFIER.match(pattern, position)
            assert repeat
            position = repeat.end()
            groups[-1][1][-1].append(_Atom(text, repeat[1] or "", inside))
    return groups[0][1] if len(groups) == 1 and position == len(pattern) else None


def label_rules(pattern: str, branch: str) -> dict[str, str] | None:
    """Labels with their branch, for `picks.label_branches`. In `branch`, `$1` is a group."""
    choices = _parse(pattern)
    if not choices or len(choices) > 1:
        return None
    atoms = [each for each in choices[0] if each.text not in ("^", "$")]
    variants, last = [atoms], atoms[-1] if atoms else None
    if last and last.quantifier in ("?", "*") and last.inside and len(last.inside) == 1:
        # Such as a patch number that may be left out. The longer form must be tried first.
        variants = [[*atoms[:-1], *last.inside[0]], atoms[:-1]]
    rules = [_label_rule(each, branch) for each in variants]
    return None if None in rules else dict(filter(None, rules))


def _label_rule(whole: list[_Atom], branch: str) -> tuple[str, str] | None:
    names = iter(["version", "second", "third"])

    def form(atoms: list[_Atom], *, is_captured: bool) -> str:
        """From its first atom that is no literal to its last, it is one field."""
        literals = [atom.literal for atom in atoms]
        if not (open_at := [at for at, text in enumerate(literals) if text is None]):
            return "".join(filter(None, literals))
        name = next(names, "") if atoms[open_at[0]].is_digit else "branch" * is_captured
        before, after = literals[: open_at[0]], literals[open_at[-1] + 1 :]
        return "".join(filter(None, [*before, f"{{{name}}}", *after]))

    label, captured, between = "", [], list[_Atom]()
    for atom in whole:
        if not (atom.captures and atom.inside):
            between.append(atom)
            continue
        label += form(between, is_captured=False)
        between = []
        captured.append(form([atom] if atom.inside[1:] else atom.inside[0], is_captured=True))
        label += "{}" if atom.quantifier else captured[-1]
    label += form(between, is_captured=False)
    groups = {f"${index}": text for index, text in enumerate(captured, 1)}
    branch = re.sub(r"\$[0-9]", lambda found: groups.get(found[0], "{}"), branch)
    # The last would make a request of every label.
    is_unclear = "{}" in label + branch or "}{" in label or label.strip() in ("", "{branch}")
    return None if is_unclear else (label, branch)


def as_globs(pattern: str) -> list[str] | None:
    """For an expression that may match anywhere in a name."""
    if not (choices := _parse(pattern)):
        return None
    found = []
    for atoms in choices:
        texts = [atom.text for atom in atoms]
        start, end = texts[:1] == ["^"], texts[-1:] == ["$"]
        if (glob := _glob(atoms[start : len(atoms) - end])) is None:
            return None
        glob = _ANYTHING * (not start) + glob + _ANYTHING * (not end)
        glob = re.sub(rf"(?:{re.escape(_ANYTHING)})+", lambda _: _ANYTHING, glob)
        found.append(re.sub(rf"(?:^|(?<=/)){re.escape(_ANYTHING)}$", "**", glob))
    return found


def _glob(atoms: list[_Atom]) -> str | None:
    parts = []
    for atom in atoms:
        if atom.inside:
            choices = [_glob(choice) for choice in atom.inside]
            if None in choices:
                return None
            one = f"@({'|'.join(map(str, choices))})"
        elif atom.text in _SETS:
            one = _SETS[atom.text]
        elif atom.text.startswith("[") and "\\" not in atom.text:
            one = atom.text
        elif re.fullmatch(r"\\\W|[^\\^$]", atom.text):
            one = re.sub(r"[\\*?\[\]()|!]", r"\\\g<0>", atom.text[-1])
        else:
            return None
        if atom.quantifier.startswith("{"):
            return None
        choice = one[2:-1] if one.startswith("@(") else one
        parts.append(f"{atom.quantifier}({choice})" if atom.quantifier else one)
    return "".join(parts).replace("+(?|/)", _ANYTHING)


def as_template(text: str, fields: Mapping[str, str]) -> tuple[str, list[str]]:
    """The lines whose placeholders are all in `fields`, and the placeholders that are not."""

    def name(found: re.Match[str]) -> str:
        return found[1] or found[2] or ""

    lines, unknown = [], []
    for line in text.splitlines():
        if missing := [each[0] for each in _PLACEHOLDER.finditer(line) if name(each) not in fields]:
            unknown += missing
        else:
            lines.append(_PLACEHOLDER.sub(lambda found: fields[name(found)], line))
    return "\n".join(lines).strip(), unknown + re.findall(r"\{%.*?%\}", text)
