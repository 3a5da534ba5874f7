"""The config that is being drawn up, and what has become of each setting that was found."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from bot.config.model import Config
from bot.config.parse import ConfigError, parse_yaml
from bot.config.picks import Picks
from bot.config.templates import FIELD

Fate = Literal["Carried over", "Not needed", "Not carried over"]


@dataclass
class Draft:
    """It is a valid config at every step."""

    default_branch: str
    owner: str
    values: dict[str, Any] = field(default_factory=dict)
    # The branches that another bot's settings name.
    targets: list[str] = field(default_factory=list)
    # For each file and outcome, the settings that have the same thing said of them.
    notes: dict[tuple[str, Fate], dict[str, list[str]]] = field(default_factory=dict)
    file: str = ""
    # Why the labels that are being read must not ask for picks, if they must not.
    hindrance: str = ""
    # The same for the labels of `.backportrc.json`. People who run its tool by hand choose the PRs.
    tool_hindrance: str = "no workflow runs that tool"
    has_left_off: bool = False

    @property
    def text(self) -> str:
        return _as_yaml(self.values)

    @property
    def config(self) -> Config:
        return parse_yaml(self.text.encode(), Config)

    def get(self, *path: str) -> Any:
        found: Any = self.values
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def put(self, *path: str, value: object) -> str:
        """Gives the cause if the config cannot have this value."""
        changed = section = json.loads(json.dumps(self.values))
        for key in path[:-1]:
            section = section.setdefault(key, {})
        section[path[-1]] = value
        try:
            parse_yaml(_as_yaml(changed).encode(), Config)
        except ConfigError as error:
            return str(error).partition(": ")[2] or str(error)
        self.values = changed
        return ""

    def carry(self, setting: str, *path: str, value: object) -> None:
        """Into `picks`. Lists add up. Of two other values for one key, the first stays."""
        known, key = self.get("picks", *path), ".".join(("picks", *path))
        if isinstance(value, list):
            whole: object = list(dict.fromkeys([*(known or []), *value]))
        elif known in (None, value):
            whole = value
        else:
            return self.drop(setting, f"{key} is {_shown(known)} already")
        if cause := self.put("picks", *path, value=whole):
            return self.drop(setting, cause)
        self.note("Carried over", setting, f"{key}: {_shown(value)}")

    def carry_label(self, setting: str, label: str, branches: list[str]) -> None:
        self.targets += branches
        usable = [branch for branch in branches if branch != self.trunk]
        if self.hindrance:
            # Pickwick's own label must not turn it on either.
            if Picks().requested_branches(FIELD.sub("1", label)):
                self._reserve(label)
            rule = json.dumps({label: usable}, ensure_ascii=False)
            return self.leave_off(setting, self.hindrance, f"add {rule} to picks.label_branches")
        if usable != branches:
            self.drop(setting, f"{self.trunk} is the trunk, and nothing is picked onto it")
        is_plain = usable == ["{branch}"] and label.count("{") == 1
        if is_plain and self.get("picks", "request_label") in (None, label):
            self.carry(setting, "request_label", value=label)
        elif usable:
            self.carry(setting, "label_branches", label, value=usable)
        else:
            self._reserve(label)

    def _reserve(self, label: str) -> None:
        """Keep a wider rule from taking this label."""
        if not self.get("picks", "label_branches", label):
            self.put("picks", "label_branches", label, value=[])

    def leave_off(self, setting: str, why: str, how: str) -> None:
        """For a way to ask that would pick more than it did with the other bot."""
        self.has_left_off = True
        self.drop(setting, f"left off, because {why}. To turn it on for every PR, {how}")

    @property
    def trunk(self) -> str:
        return self.get("trunk") or self.default_branch

    def drop(self, setting: str, why: str = "Pickwick has no such setting") -> None:
        self.note("Not carried over", setting, why)

    def note(self, fate: Fate, setting: str, text: str) -> None:
        self.notes.setdefault((self.file, fate), {}).setdefault(text, []).append(setting)

    def report(self) -> Iterable[str]:
        for file in dict.fromkeys(file for file, _ in self.notes):
            yield f"\nFrom {file}"
            for fate in ("Carried over", "Not needed", "Not carried over"):
                if notes := self.notes.get((file, fate)):
                    yield f"  {fate}:"
                    for text, settings in notes.items():
                        yield f"    {', '.join(dict.fromkeys(settings))} -> {text}"


def _as_yaml(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=1000) if values else ""


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 100 else text[:99] + "…"
