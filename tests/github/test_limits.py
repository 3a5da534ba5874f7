"""What the limiter makes of GitHub's headers."""

import pytest

from bot.github.limits import Limiter, Priority
from bot.store.spending import Spender

SPENT = {"x-ratelimit-limit": "5000", "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1"}


@pytest.mark.parametrize("name", SPENT)
async def test_a_rate_limit_header_that_is_no_number_is_ignored(bot, name):
    services = bot.server.services
    limiter = Limiter(services.budgets, Spender(services.database, 404), Priority.COMMAND)
    limiter.observe(SPENT | {name: ""})
    assert 404 not in limiter.budgets.calls
