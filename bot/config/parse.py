"""Read YAML by the types that we expect, not by the types that YAML would guess.

So `1.10` stays a version, `off` a mode, and `- topic: not user facing` a label.
"""

import re
from collections.abc import Iterator, Sized
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import msgspec
import yaml
from msgspec import inspect

from bot.spelling import nearest

T = TypeVar("T")

MAX_BYTES = 64 * 1024
MAX_DEPTH = 16
# Both are counted with aliases expanded.
MAX_VALUES = 20_000
MAX_CHARACTERS = 4 * MAX_BYTES

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_CUT_FIELD = re.compile(r" +#\{\w+\}")
_QUOTE_IT = "Put quotes around a value that holds a colon or starts with *, ! or @"
# By the words of the parser's error. The first that fits is given.
_ADVICE = {
    "nesting": f"The file is nested more than {MAX_DEPTH} deep",
    "escape": "Use single quotes around a value that holds a backslash",
    "quoted scalar": "A quote that opens here is never closed",
    "flow": "A bracket that opens here is never closed, or a comma in it is missing",
    "simple key": "Expected a line of the form key: value, with a space after the colon",
    "mapping values": f"{_QUOTE_IT}, and check how this line is indented",
    "alias": _QUOTE_IT,
    "any token": _QUOTE_IT,
    "single document": "Remove the --- line: the file is one document",
    "block": "Indent this line like the others of its section, with nothing after a closing quote",
}


class ConfigError(Exception):
    """The file cannot be used. The message gives the line, the key and the cause."""


def parse_yaml(source: bytes, shape: type[T]) -> T:
    if len(source) > MAX_BYTES:
        raise ConfigError(f"the file is larger than {MAX_BYTES // 1024} KB")
    # Text copied from a web page has no-break spaces, which look the same and match nothing.
    source = source.replace("\u00a0".encode(), b" ")
    try:
        _refuse_deep_nesting(source)
        _refuse_cut_templates(source)
        root = yaml.compose(source, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, source) from None
    except yaml.reader.ReaderError as error:
        line = source[: error.position].count(b"\n") + 1
        raise ConfigError(f"line {line}: this is not plain text; save the file as UTF-8") from None
    return cast(T, _Reader().read(root, inspect.type_info(shape), "")) if root else shape()


def _syntax_error(error: yaml.MarkedYAMLError, source: bytes) -> ConfigError:
    problem, context = str(error.problem), str(error.context)
    # What is never closed is noticed far below the place where it opens.
    is_unclosed = any(sign in context for sign in ("quoted", "flow", "simple key"))
    mark = (is_unclosed and error.context_mark) or error.problem_mark
    line = mark.line if mark else 0
    typed = b"".join(source.splitlines()[line : line + 1]).lstrip(b" ")
    if typed.startswith(b"\t"):
        advice = "Indent with spaces, not tabs"
    elif typed.startswith(b"```"):
        advice = "Remove the lines of backticks, which belong to the page that it was copied from"
    else:
        fitting = (text for sign, text in _ADVICE.items() if sign in f"{context} {problem}")
        advice = next(fitting, f"Look for a typing mistake here ({problem})")
    return ConfigError(f"line {line + 1}: not valid YAML. {advice}")


def _refuse_deep_nesting(source: bytes) -> None:
    depth = 0
    for event in yaml.parse(source, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(f"line {line}: the file is nested more than {MAX_DEPTH} deep")


def _refuse_cut_templates(source: bytes) -> None:
    """Without quotes, `Backport of #{number}` would end where YAML sees a comment."""
    if b" #{" not in source:
        return
    text = source.decode("utf-8-sig", "replace")
    for event in yaml.parse(text, yaml.CBaseLoader):
        is_plain = isinstance(event, yaml.ScalarEvent) and not event.style
        if is_plain and (end := event.end_mark) and _CUT_FIELD.match(text, end.index):
            raise ConfigError(f"line {end.line + 1}: put quotes around a value that holds a #")


def _is_empty(node: yaml.Node) -> bool:
    return _is_plain(node) and node.value in ("", "~", "null")


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _error(node: yaml.Node, path: str, cause: str) -> ConfigError:
    return ConfigError(f"line {node.start_mark.line + 1}: {path or 'the top level'}: {cause}")


def _choices(typed: str, known: list[str]) -> str:
    guess = nearest(typed, known)
    return (f"Did you mean {guess[0]}? " if guess else "") + f"The choices are {', '.join(known)}"


@contextmanager
def _at(node: yaml.Node, path: str) -> Iterator[None]:
    """For the checks of the config's own types, whose messages are plain words."""
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        raise _error(node, path, str(error)) from None


class _Reader:
    def __init__(self) -> None:
        self.values = self.characters = 0

    def read(self, node: yaml.Node, shape: inspect.Type, path: str, expected: str = "") -> Any:
        match shape:
            case inspect.Metadata():
                extra = shape.extra or {}
                value = self.read(node, shape.type, path, extra.get("expected", ""))
                if "check" in extra:
                    with _at(node, path):
                        extra["check"](value)
                return value
            case inspect.StructType():
                self._count(node, path)
                values = self._section(node, shape, path)
                with _at(node, path):
                    return msgspec.convert(values, shape.cls)
            case inspect.DictType():
                pairs = self._pairs(node, path)
                _check_length(node, shape, path, pairs, "entries")
                return {
                    self.read(key, shape.key_type, f"{path}.{name}"): self.read(
                        value, shape.value_type, f"{path}.{name}"
                    )
                    for name, (key, value) in pairs.items()
                }
            case inspect.CollectionType():
                self._count(node, path)
                listed = isinstance(node, yaml.SequenceNode)
                if _is_plain(node) and "," in node.value:
                    raise _error(node, path, "for several values, write a list: [one, two]")
                items = node.value if listed else [] if _is_empty(node) else [node]
                _check_length(node, shape, path, items, "values")
                return [
                    self.read(item, shape.item_type, f"{path}[{index}]")
                    for index, item in enumerate(items)
                ]
            case _:
                text = _text(node, path)
                self._count(node, path, text)
                return _scalar(node, text, shape, path, expected)

    def _count(self, node: yaml.Node, path: str, text: str = "") -> None:
        self.values += 1
        self.characters += len(text)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // 1024} KB"
            raise _error(node, path, f"with its aliases, the file holds more than {limits}")

    def _section(self, node: yaml.Node, shape: inspect.StructType, path: str) -> dict[str, Any]:
        fields = {field.encode_name: field for field in shape.fields}
        values: dict[str, Any] = {}
        for typed, (key, value) in self._pairs(node, path).items():
            name = typed.lower().replace("-", "_")
            where = f"{path}.{typed}".lstrip(".")
            if name in values:
                raise _error(key, where, "the key is given twice")
            if name in fields:
                values[name] = self.read(value, fields[name].type, where)
            elif shape.forbid_unknown_fields:
                raise _error(key, where, f"unknown key. {_choices(name, list(fields))}")
        for name, field in fields.items():
            if field.required and name not in values:
                raise _error(node, path, f"the key {name} is missing")
        return values

    def _pairs(self, node: yaml.Node, path: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if _is_empty(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            raise _error(node, path, "expected lines of the form key: value")
        pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _error(key, path, "a key must be plain text")
            if key.value in pairs:
                raise _error(key, f"{path}.{key.value}".lstrip("."), "the key is given twice")
            pairs[key.value] = key, value
        return pairs


def _check_length(
    node: yaml.Node,
    shape: inspect.StrType | inspect.CollectionType | inspect.DictType,
    path: str,
    value: Sized,
    unit: str,
) -> None:
    if shape.min_length and not value:
        raise _error(node, path, "it cannot be empty. Give a value, or leave it out")
    if shape.max_length is not None and len(value) > shape.max_length:
        raise _error(node, path, f"it has {len(value):,} {unit}; the most is {shape.max_length:,}")


def _scalar(node: yaml.Node, text: str, shape: inspect.Type, path: str, expected: str) -> Any:
    match shape:
        case inspect.BoolType() if text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        case inspect.BoolType():
            raise _error(node, path, "expected true or false")
        case inspect.LiteralType():
            known = [str(value) for value in shape.values]
            word = "off" if _TRUTH.get(text.lower()) is False else text.lower()
            if word not in known:
                raise _error(node, path, f"unknown value. {_choices(text, known)}")
            return word
        case inspect.FloatType(ge=float() | int() as least, le=float() | int() as most):
            with suppress(ValueError):
                if least <= float(text) <= most:
                    return float(text)
            raise _error(node, path, f"expected a number from {least} to {most}")
    if _is_plain(node) and text[:1] in ("“", "”", "‘", "’"):
        raise _error(node, path, "curly quotes do not quote in YAML; use straight ones")
    if isinstance(shape, inspect.StrType):
        _check_length(node, shape, path, text, "characters")
        if shape.pattern and not re.fullmatch(shape.pattern, text):
            raise _error(node, path, f"expected {expected}")
    return text


def _text(node: yaml.Node, path: str) -> str:
    if isinstance(node, yaml.ScalarNode):
        if node.tag.startswith("!"):
            raise _error(node, path, "put quotes around a value that starts with !")
        return "" if _is_empty(node) else str(node.value)
    if isinstance(node, yaml.MappingNode) and len(node.value) == 1:
        key, value = node.value[0]
        # Labels hold colons, and people leave them unquoted.
        if _is_plain(key) and _is_plain(value):
            return f"{key.value}: {value.value}".strip()
    raise _error(node, path, "expected one value; put quotes around it if it holds brackets")
