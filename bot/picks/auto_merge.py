"""GitHub's auto-merge, which only GraphQL can turn on and off."""

from bot.github.client import GitHub
from bot.github.models import Pull

_ENABLE = """
mutation($pull: ID!, $method: PullRequestMergeMethod!, $head: GitObjectID!) {
  enablePullRequestAutoMerge(
    input: {pullRequestId: $pull, mergeMethod: $method, expectedHeadOid: $head}
  ) { clientMutationId }
}"""
_DISABLE = """
mutation($pull: ID!) {
  disablePullRequestAutoMerge(input: {pullRequestId: $pull}) { clientMutationId }
}"""


async def enable(github: GitHub, pull: Pull, method: str) -> None:
    variables = {"pull": pull.node_id, "method": method.upper(), "head": pull.head.sha}
    await github.graphql(_ENABLE, object, **variables)


async def disable(github: GitHub, pull: Pull) -> None:
    await github.graphql(_DISABLE, object, pull=pull.node_id)
