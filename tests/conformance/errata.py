"""Places where the OpenAPI description itself is wrong, each with its reason."""

UNLISTED_STATUSES = {
    # These list success alone, though their own schemas limit what may be sent.
    "checks/create": 422,
    "checks/update": 422,
    # These list success alone. An unknown commit is a 422, as `repos/get-commit` documents.
    "checks/list-for-ref": 422,
    "checks/list-suites-for-ref": 422,
    # A deleted issue is a 410, as `issues/get` and its other neighbours document.
    "issues/add-assignees": 410,
}


def correct(description):
    schemas = description["components"]["schemas"]
    # An account is a user or an enterprise, never both: the description's own examples of
    # installations have no `slug`, which `allOf` would require.
    account = schemas["installation"]["properties"]["account"]
    account["anyOf"] = account.pop("allOf")
    # A label without a description has null there, as the `label` schema itself says.
    listed_label = schemas["pull-request-simple"]["properties"]["labels"]["items"]
    listed_label["properties"]["description"]["nullable"] = True
    for name, schema in schemas.items():
        if name.startswith("webhook"):
            _allow_merge_group(schema)
    for item in description["paths"].values():
        for operation in item.values():
            if status := UNLISTED_STATUSES.get(operation["operationId"]):
                operation["responses"].setdefault(str(status), {"description": "An error"})


def _allow_merge_group(schema):
    """Webhooks each repeat the list of events that an App may have. Many copies lack
    `merge_group`, which is itself a webhook for Apps in the same description."""
    properties = schema.get("properties", {})
    events = properties.get("events", {}).get("items", {}).get("enum", [])
    if "check_run" in events and "merge_group" not in events:
        events.append("merge_group")
    for inner in [*properties.values(), *schema.get("allOf", [])]:
        _allow_merge_group(inner)
