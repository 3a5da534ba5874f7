"""The checker finds what it should, shown on a small description that needs no download."""

import pytest

from tests.conformance.__main__ import main
from tests.conformance.graphql_checks import GraphQLChecks
from tests.conformance.openapi_checks import OpenApiChecks

THING = {
    "type": "object",
    "required": ["state"],
    "properties": {
        "state": {"type": "string", "enum": ["open"]},
        "at": {"type": "string", "format": "date-time", "nullable": True},
    },
}
BODY = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/thing"}}}}
OPERATION = {
    "operationId": "things/update",
    "parameters": [
        {"in": "path", "name": "id", "schema": {"type": "integer"}},
        {"in": "query", "name": "page", "schema": {"type": "integer"}},
    ],
    "requestBody": {"required": True, **BODY},
    "responses": {"200": BODY},
}
DESCRIPTION = {
    "components": {"schemas": {"thing": THING}},
    "paths": {"/things/{id}": {"patch": OPERATION}},
    "x-webhooks": {"thing-done": {"post": {"requestBody": BODY}}},
}
GOOD = {
    "method": "PATCH",
    "path": "/things/1",
    "query": {"page": "2"},
    "request": {"state": "open", "at": None},
    "status": 200,
    "response": {"state": "open", "at": "2020-01-01T00:00:00Z"},
    "raw": False,
    "test": None,
}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"path": "/things/x"}, "no such operation"),
        ({"served": False, "status": 404}, "does not serve"),
        ({"query": {"size": "2"}}, "size is unknown"),
        ({"query": {"page": "x"}}, "fails type"),
        ({"request": None}, "a body is required"),
        ({"request": {"state": "shut", "at": None}}, "fails enum"),
        ({"request": {"state": "open", "extra": 1}}, "extra is unknown"),
        ({"status": 201}, "201 is not documented"),
        ({"response": {}}, "'state' is a required property"),
        ({"response": {"state": "open", "at": "the first of January"}}, "fails format"),
    ],
)
def test_a_fault_is_found_after_a_good_exchange_like_it(change, words):
    checks = OpenApiChecks(DESCRIPTION)
    assert checks.exchange(GOOD) == []
    [problem] = checks.exchange(GOOD | change)
    assert words in problem


def test_webhooks():
    checks = OpenApiChecks(DESCRIPTION)
    payloads = [{"action": "done", "state": "open"}, {"action": "done"}, {"action": "undone"}]
    found = [checks.webhook({"event": "thing", "payload": payload}) for payload in payloads]
    assert [len(problems) for problems in found] == [0, 1, 1]


def test_graphql():
    checks = GraphQLChecks("type Query { repository(owner: String!, name: Int!): String }")
    assert checks.exchange(GOOD | {"request": {"query": "{ __typename }"}}) == []
    assert "viewer" in checks.exchange(GOOD | {"request": {"query": "{ viewer }"}})[0]
    untrue = "\n".join(checks.untrue_parts())
    assert "repository(name: String!)" in untrue
    assert "repository(owner: String!)" not in untrue


def test_no_traffic_is_a_failure(tmp_path):
    assert "No traffic" in main(tmp_path)
