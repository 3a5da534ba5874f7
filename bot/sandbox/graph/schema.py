"""Collects the schema's parts and runs queries."""

from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, TypeVar

from graphql import (
    DocumentNode,
    GraphQLError,
    GraphQLResolveInfo,
    GraphQLSchema,
    build_schema,
    default_field_resolver,
    execute_sync,
    parse,
    validate,
)

from bot.sandbox import auth, graph
from bot.sandbox.errors import ApiError, Json
from bot.sandbox.model.git_repo import GitRepo
from bot.sandbox.rest.routing import Request

R = TypeVar("R", bound=Callable[..., Any])
DEFINITIONS: list[str] = []
RESOLVERS: dict[str, Callable[..., Any]] = {}
MAX_PAGE = 100


class Refusal(Exception):
    """An error with GitHub's `type`; the rest of the query still gets its data."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def define(text: str) -> None:
    """Add types, or fields with `extend type`."""
    DEFINITIONS.append(text)
    schema.cache_clear()
    _prepare.cache_clear()


def resolves(*fields: str) -> Callable[[R], R]:
    """Register `resolver(source, request, **arguments)` for each `Type.field`."""

    def register(resolver: R) -> R:
        RESOLVERS.update(dict.fromkeys(fields, resolver))
        return resolver

    return register


def require(request: Request, repo: GitRepo, needs: str) -> None:
    try:
        auth.authorize(request.token, repo, needs)
    except ApiError as error:
        raise Refusal("FORBIDDEN", error.message) from None


def connection(
    items: list[Any], first: int | None = None, last: int | None = None, after: str | None = None
) -> Json:
    size = first or last
    if not size:
        raise Refusal(
            "MISSING_PAGINATION_BOUNDARIES", "You must provide a `first` or `last` value."
        )
    if size > MAX_PAGE:
        raise Refusal(
            "EXCESSIVE_PAGINATION", f"Requesting {size} records exceeds the limit of 100."
        )
    start = int(after or 0) if first else max(len(items) - size, 0)
    nodes = items[start : start + size]
    end = start + len(nodes)
    info = {"hasNextPage": end < len(items), "endCursor": str(end) if nodes else None}
    return {"nodes": nodes, "totalCount": len(items), "pageInfo": info}


@cache
def schema() -> GraphQLSchema:
    for module in iter_modules(graph.__path__, f"{graph.__name__}."):
        import_module(module.name)
    return build_schema("\n".join(DEFINITIONS))


@lru_cache(64)
def _prepare(query: str) -> DocumentNode | list[GraphQLError]:
    try:
        document = parse(query)
    except GraphQLError as error:
        return [error]
    return validate(schema(), document) or document


def _resolve(source: Any, info: GraphQLResolveInfo[Request], **arguments: Any) -> Any:
    if resolver := RESOLVERS.get(f"{info.parent_type.name}.{info.field_name}"):
        return resolver(source, info.context, **arguments)
    return default_field_resolver(source, info)


def _type_name(value: Any, *_: Any) -> str:
    return str(value["__typename"] if isinstance(value, dict) else value.resource)


def _format(error: GraphQLError) -> Json:
    cause = error.original_error
    if isinstance(cause, Refusal):
        return {"type": cause.kind, **error.formatted}
    if cause and not isinstance(cause, GraphQLError):
        raise cause
    return dict(error.formatted)


def run(request: Request) -> Json:
    document = _prepare(request.need("query", str))
    if isinstance(document, list):
        return {"errors": [_format(error) for error in document]}
    result = execute_sync(
        schema(),
        document,
        context_value=request,
        variable_values=request.get("variables", dict),
        operation_name=request.get("operationName", str),
        field_resolver=_resolve,
        type_resolver=_type_name,
    )
    errors = {"errors": [_format(error) for error in result.errors]} if result.errors else {}
    return {"data": result.data, **errors}
