"""GraphQL queries, and the sandbox's own schema, against GitHub's."""

from functools import cache

from graphql import GraphQLError, build_ast_schema, parse, validate

from bot.sandbox.graph.schema import schema as sandbox_schema
from tests.conformance.openapi_checks import is_deliberate


def _facts(kind):
    """Each thing that a type's definition says, as text."""
    yield f"{kind.name} is a {type(kind).__name__}"
    for part in ("values", "types", "interfaces"):
        yield from (f"{kind.name} has {each}" for each in getattr(kind, part, ()))
    for name, field in getattr(kind, "fields", {}).items():
        yield f"{kind.name}.{name}: {field.type}"
        for key, argument in getattr(field, "args", {}).items():
            yield f"{kind.name}.{name}({key}: {argument.type})"


class GraphQLChecks:
    def __init__(self, text):
        self.schema = build_ast_schema(parse(text, no_location=True), assume_valid=True)
        self.query_problems = cache(self._query_problems)

    def untrue_parts(self):
        """What the sandbox's schema says and GitHub's does not. Its replies follow its schema."""
        for name, kind in sandbox_schema().type_map.items():
            real = self.schema.type_map.get(name)
            untrue = set(_facts(kind)) - set(_facts(real) if real else ())
            yield from (f"GraphQL schema: GitHub does not say `{fact}`" for fact in untrue)

    def _query_problems(self, query):
        try:
            errors = validate(self.schema, parse(query))
        except GraphQLError as error:
            errors = [error]
        return [f"GraphQL query: {error.message}" for error in errors]

    def exchange(self, record):
        if is_deliberate(record):
            return []
        return self.query_problems((record["request"] or {}).get("query", ""))
