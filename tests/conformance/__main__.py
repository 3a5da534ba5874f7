"""Usage: python -m tests.conformance TRAFFIC_DIR"""

import sys
from collections import Counter
from pathlib import Path

import msgspec

from tests.conformance import downloads, errata
from tests.conformance.graphql_checks import GraphQLChecks
from tests.conformance.openapi_checks import OpenApiChecks


def main(folder):
    files = [path for path in sorted(folder.rglob("*.jsonl")) if path.stat().st_size]
    if not files:
        return f"No traffic in {folder}. Run the tests with PICKWICK_TRAFFIC={folder} first."
    description = msgspec.json.decode(downloads.openapi())
    errata.correct(description)
    openapi = OpenApiChecks(description)
    graphql = GraphQLChecks(downloads.graphql_schema().decode())
    checks = {"rest": openapi.exchange, "webhook": openapi.webhook, "graphql": graphql.exchange}
    problems = dict.fromkeys(graphql.untrue_parts(), "bot/sandbox/graph")
    counts = Counter()
    for path in files:
        with path.open("rb") as lines:
            for record in map(msgspec.json.decode, lines):
                counts[record["kind"]] += 1
                for problem in checks[record["kind"]](record):
                    problems.setdefault(problem, record["test"])
    for problem, origin in sorted(problems.items()):
        print(f"{problem}\n    first in {origin or 'a run outside pytest'}")
    print(
        f"{counts['rest']} REST exchanges ({len(openapi.operations_seen)} operations),"
        f" {counts['graphql']} GraphQL exchanges and {counts['webhook']} webhooks"
        f" ({len(openapi.events_seen)} kinds): {len(problems)} problems"
    )
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
