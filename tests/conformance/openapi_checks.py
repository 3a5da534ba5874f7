"""REST exchanges and webhooks, against the OpenAPI description."""

import re
from functools import cache

from tests.conformance.schemas import Schemas

JSON = "application/json"
# Any endpoint may give these, and the description lists them on few.
GENERIC_STATUSES = {301, 304, 307, 400, 401, 403, 404, 429}
ERROR = {"$ref": "#/components/schemas/basic-error"}


def is_deliberate(record):
    """The sandbox's own tests send bad requests, to see them refused."""
    refused = record["status"] >= 400 or "errors" in (record.get("response") or ())
    return refused and (record["test"] or "").startswith("tests/sandbox/")


class OpenApiChecks:
    def __init__(self, description):
        self.description = description
        self.schemas = Schemas(description)
        self.operations_seen, self.events_seen = set(), set()
        self.find = cache(self._find)
        self._patterns = cache(self._compile)

    def _parameters(self, operation, place):
        found = map(self.schemas.resolve, operation.get("parameters", []))
        return {each["name"]: each for each in found if each["in"] == place}

    def _compile(self, method):
        patterns = []
        for template, item in self.description["paths"].items():
            if not (operation := item.get(method.lower())):
                continue
            pattern = re.escape(template)
            for name, parameter in self._parameters(operation, "path").items():
                number = parameter["schema"].get("type") == "integer"
                part = ".*" if parameter.get("x-multi-segment") else r"\d+" if number else "[^/]+"
                pattern = pattern.replace(re.escape(f"{{{name}}}"), part)
            patterns.append((len(re.sub(r"\{.*?\}", "", template)), re.compile(pattern), operation))
        return sorted(patterns, key=lambda each: -each[0])

    def _find(self, method, path):
        """Of the operations that match, the one with the most fixed text."""
        matches = (each for _, pattern, each in self._patterns(method) if pattern.fullmatch(path))
        return next(matches, None)

    def exchange(self, record):
        operation = self.find(record["method"], record["path"])
        if not operation:
            unknown = f"{record['method']} {record['path']}: no such operation"
            return [] if is_deliberate(record) else [unknown]
        name = operation["operationId"]
        if not record.get("served", True):
            # The client would take the sandbox's 404 for a missing resource.
            return [f"{name}: the sandbox does not serve this operation"]
        self.operations_seen.add(name)
        problems = [] if record.get("injected") else self._reply(operation, record)
        if not is_deliberate(record):
            problems += [*self._query(operation, record["query"])]
            problems += self._body(operation, record["request"])
        return [f"{name} {problem}" for problem in problems]

    def _query(self, operation, query):
        known = self._parameters(operation, "query")
        for name, parameter in known.items():
            if parameter.get("required") and name not in query:
                yield f"query: {name} is required"
        for name, text in query.items():
            if name not in known:
                yield f"query: {name} is unknown"
                continue
            schema = known[name]["schema"]
            value = text
            if schema.get("type") == "integer" and text.isdecimal():
                value = int(text)
            elif schema.get("type") == "boolean":
                value = {"true": True, "false": False}.get(text, text)
            yield from (f"query {name}{each}" for each in self.schemas.problems(value, schema))

    def _properties(self, schema):
        schema = self.schemas.resolve(schema)
        choices = [each for key in ("oneOf", "anyOf", "allOf") for each in schema.get(key, [])]
        return set(schema.get("properties", ())).union(*map(self._properties, choices))

    def _body(self, operation, body):
        described = operation.get("requestBody", {})
        if body is None:
            return ["request: a body is required"] if described.get("required") else []
        if not described:
            return ["request: no body is expected"] if body else []
        schema = described["content"][JSON]["schema"]
        unknown = set(body) - self._properties(schema) if isinstance(body, dict) else ()
        problems = [f".: {name} is unknown" for name in unknown]
        return [f"request {each}" for each in problems + self.schemas.problems(body, schema)]

    def _reply(self, operation, record):
        status, body = record["status"], record["response"]
        described = operation["responses"].get(str(status))
        if not described and status not in GENERIC_STATUSES:
            return [f"reply: status {status} is not documented"]
        content = self.schemas.resolve(described or {}).get("content", {})
        schema = content.get(JSON, {}).get("schema") or (
            ERROR if status > 300 and status != 302 else None
        )
        if record["raw"] or status == 304:
            return []
        if not schema:
            return [f"reply {status}: no body is expected"] if body else []
        return [f"reply {status} {each}" for each in self.schemas.problems(body, schema)]

    def webhook(self, record):
        parts = filter(None, [record["event"], record["payload"].get("action")])
        name = "-".join(parts).replace("_", "-")
        if not (described := self.description["x-webhooks"].get(name)):
            return [f"webhook {name}: no such event"]
        self.events_seen.add(name)
        schema = described["post"]["requestBody"]["content"][JSON]["schema"]
        return [
            f"webhook {name} {each}" for each in self.schemas.problems(record["payload"], schema)
        ]
