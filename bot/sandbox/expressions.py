"""The expressions of workflows, as far as ours use them. Anything else is a ValueError.

https://docs.github.com/actions/reference/workflows-and-actions/expressions
"""

import re
from collections import deque
from typing import Any

from bot.sandbox.errors import Json

_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w-]+|&&|\|\||[!=]=|\S")
_LITERALS = {"true": True, "false": False, "null": None}
_LOOSEST_FIRST = (("||",), ("&&",), ("==", "!="))


def evaluate(expression: str, contexts: Json) -> Any:
    tokens = deque(_TOKEN.findall(expression))
    value = _operation(tokens, contexts)
    if tokens:
        raise ValueError(f"unexpected {tokens[0]} in {expression}")
    return value


def fill(text: str, contexts: Json) -> str:
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: _text(evaluate(found[1], contexts)), text)


def is_true(value: object) -> bool:
    """Unlike Python's, an empty list or object is."""
    return value not in (None, False, 0, "")


def _text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _operation(tokens: deque[str], contexts: Json, level: int = 0) -> Any:
    if level == len(_LOOSEST_FIRST):
        return _operand(tokens, contexts)
    left = _operation(tokens, contexts, level + 1)
    while tokens and tokens[0] in _LOOSEST_FIRST[level]:
        sign, right = tokens.popleft(), _operation(tokens, contexts, level + 1)
        if sign in ("==", "!="):
            left = (_text(left).lower() == _text(right).lower()) == (sign == "==")
        elif is_true(left) == (sign == "&&"):
            left = right
    return left


def _operand(tokens: deque[str], contexts: Json) -> Any:
    def then(closing: str) -> Any:
        value = _operation(tokens, contexts)
        if tokens.popleft() != closing:
            raise ValueError(f"{closing} is missing")
        return value

    token = tokens.popleft()
    if token == "!":
        return not is_true(_operand(tokens, contexts))
    if token == "(":
        return then(")")
    if token.startswith("'"):
        return token[1:-1].replace("''", "'")
    if token == "contains" and tokens.popleft() == "(":
        whole, part = then(","), then(")")
        return _text(part).lower() in _text(whole).lower()
    if token.isdecimal() or token in _LITERALS:
        return _LITERALS[token] if token in _LITERALS else int(token)
    if token not in contexts:
        raise ValueError(f"{token} is not known here")
    value = contexts[token]
    while tokens and tokens[0] in ".[":
        key = tokens.popleft() if tokens.popleft() == "." else then("]")
        value = dict(enumerate(value)) if isinstance(value, list) else value
        value = value.get(key) if isinstance(value, dict) else None
    return value
