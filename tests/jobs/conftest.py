import pytest

from tests.jobs.fixtures import database, database_url, network, postgres_url
from tests.jobs.node import Node

__all__ = ["database", "database_url", "network", "postgres_url"]


@pytest.fixture
async def start_node(database_url):
    """Starts queues as processes of their own would. They stop before the database goes."""
    nodes = []

    async def start(url=database_url, **options):
        nodes.append(node := Node(url, **options))
        await node.start()
        return node

    yield start
    for node in nodes:
        await node.stop()


@pytest.fixture
async def node(start_node):
    return await start_node()
