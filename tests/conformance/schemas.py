"""Validation against OpenAPI 3.0 schemas, once for each shape of value."""

import re
from functools import reduce

from jsonschema import Draft4Validator, FormatChecker, validators

DATE_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
FORMATS = FormatChecker([])
FORMATS.checks("date-time")(lambda value: not isinstance(value, str) or DATE_TIME.fullmatch(value))
# The description's limits on length, each of which starts a new shape.
TEXT_LIMITS, LIST_LIMITS = (20, 40, 65535), (0, 3, 50)


def _enum_words(node):
    if isinstance(node, dict):
        if isinstance(node.get("enum"), list):
            yield from (word for word in node["enum"] if isinstance(word, str))
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        if isinstance(child, dict | list):
            yield from _enum_words(child)


def _nullable(check):
    def checked(validator, value, instance, schema):
        if instance is not None or not schema.get("nullable"):
            yield from check(validator, value, instance, schema) or ()

    return checked


class Schemas:
    def __init__(self, description):
        self.description = description
        self.words = set(_enum_words(description))
        self._valid = set()
        self._results = {}
        keywords = Draft4Validator.VALIDATORS | {"$ref": self._reference}
        extended = validators.extend(
            Draft4Validator, {k: _nullable(v) for k, v in keywords.items()}
        )
        self._validator = extended({}, format_checker=FORMATS)

    def resolve(self, node):
        while "$ref" in node:
            node = reduce(dict.__getitem__, node["$ref"].split("/")[1:], self.description)
        return node

    def shape(self, value):
        """All that a schema can tell about a value: its keys, types, enum words and sizes."""
        kind = type(value)
        if kind is str:
            if value in self.words:
                return value
            if len(value) < 20:
                return kind
            return sum(len(value) > n for n in TEXT_LIMITS), bool(DATE_TIME.fullmatch(value))
        if kind is dict:
            return tuple(value), tuple(map(self.shape, value.values()))
        if kind is list:
            return sum(len(value) > n for n in LIST_LIMITS), frozenset(map(self.shape, value))
        return value if kind is bool else kind

    def _reference(self, validator, reference, instance, _):
        # Users and repositories recur in nearly every body.
        key = (reference, self.shape(instance))
        if key not in self._valid:
            errors = list(validator.descend(instance, self.resolve({"$ref": reference})))
            if not errors:
                self._valid.add(key)
            yield from errors

    def problems(self, value, schema):
        key = (id(schema), self.shape(value))
        if key not in self._results:
            errors = self._validator.evolve(schema=schema).iter_errors(value)
            self._results[key] = sorted({text for error in errors for text in _describe(error)})
        return self._results[key]


def _describe(error):
    """Of several alternatives, the one that comes nearest explains the failure."""
    if error.context:
        branches = {}
        for each in error.context:
            branches.setdefault(each.relative_schema_path[0], []).extend(_describe(each))
        return min(branches.values(), key=len)
    path = "".join("[]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    rule = f"{error.instance!r:.40} fails {error.validator} {error.validator_value!r:.80}"
    return [f"{path or '.'}: {error.message if error.validator == 'required' else rule}"]
