"""Read YAML by the types that we expect, not by the types that YAML would guess.

So `1.10` stays a version, `off` a mode, and `- topic: not user facing` a label.
"""

from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from bot.spelling import nearest

T = TypeVar("T")

MAX_BYTES = 64 * 1024
MAX_DEPTH = 16
MAX_VALUES = 20_000  # counted with aliases expanded

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class ConfigError(Exception):
    """The file cannot be used. The message gives the line, the key and the cause."""


def parse_yaml(source: bytes, shape: type[T]) -> T:
    if len(source) > MAX_BYTES:
        raise ConfigError(f"the file is larger than {MAX_BYTES // 1024} KB")
    # Text copied from a web page has no-break spaces, which look the same and match nothing.
    source = source.replace("\u00a0".encode(), b" ")
    try:
        _refuse_deep_nesting(source)
        root = yaml.compose(source, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _syntax_hint(str(error.problem))
        raise ConfigError(f"line {line}: not valid YAML: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise ConfigError("the file is not text; save it as UTF-8") from None
    values = _Reader().read(root, inspect.type_info(shape), "") if root else {}
    try:
        return msgspec.convert(values, shape, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$.")
        raise ConfigError(f"{path.rstrip('`')}: {cause}" if path else cause) from None


def _syntax_hint(problem: str) -> str:
    if "\\t" in problem:
        return ". Indent with spaces, not tabs"
    if any(sign in problem for sign in ("mapping values", "alias", "alphabetic", "any token")):
        return ". Put quotes around a value that holds a colon or starts with *, ! or @"
    return ""


def _refuse_deep_nesting(source: bytes) -> None:
    depth = 0
    for event in yaml.parse(source, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ConfigError(f"the file is nested more than {MAX_DEPTH} deep")


def _is_empty(node: yaml.Node) -> bool:
    return _is_plain(node) and node.value in ("", "~", "null")


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _error(node: yaml.Node, path: str, cause: str) -> ConfigError:
    return ConfigError(f"line {node.start_mark.line + 1}: {path or 'the top level'}: {cause}")


def _choices(typed: str, known: list[str]) -> str:
    guess = nearest(typed, known)
    return (f"Did you mean {guess[0]}? " if guess else "") + f"The choices are {', '.join(known)}"


class _Reader:
    def __init__(self) -> None:
        self.values = 0

    def read(self, node: yaml.Node, shape: inspect.Type, path: str) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise ConfigError(f"the file holds more than {MAX_VALUES} values, counting aliases")
        match shape:
            case inspect.Metadata():
                return self.read(node, shape.type, path)
            case inspect.StructType():
                return self._section(node, shape, path)
            case inspect.DictType():
                return {
                    key: self.read(value, shape.value_type, f"{path}.{key}")
                    for key, (_, value) in self._pairs(node, path).items()
                }
            case inspect.CollectionType():
                listed = isinstance(node, yaml.SequenceNode)
                if _is_plain(node) and "," in node.value:
                    raise _error(node, path, "for several values, write a list: [one, two]")
                items = node.value if listed else [] if _is_empty(node) else [node]
                return [
                    self.read(item, shape.item_type, f"{path}[{index}]")
                    for index, item in enumerate(items)
                ]
            case _:
                return _scalar(node, shape, path)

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


def _scalar(node: yaml.Node, shape: inspect.Type, path: str) -> Any:
    text = _text(node, path)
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
    if _is_plain(node) and text[:1] in ("“", "”", "‘", "’"):
        raise _error(node, path, "curly quotes do not quote in YAML; use straight ones")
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
