"""The GraphQL endpoint."""

from bot.sandbox.errors import ApiError, Json
from bot.sandbox.rest.routing import Request, route


@route("POST", "/graphql")
def post_graphql(request: Request) -> Json:
    # Most sandboxes never get a query, and graphql-core is slow to import.
    from bot.sandbox.graph.schema import run

    if not request.token:
        raise ApiError(401, "This endpoint requires you to be authenticated.")
    return run(request)
