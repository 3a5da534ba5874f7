"""When to try again."""

import random

from bot.jobs.model import Permanent, RetryAfter, Transient

# About six hours in all, which outlasts nearly every outage of GitHub's.
TRANSIENT_TRIES = 45
UNEXPECTED_TRIES = 3
LONGEST_BACKOFF = 600


def next_delay(error: Exception, failures: int) -> float | None:
    """Seconds until the next try, or None to give up. `failures` counts the earlier ones."""
    if isinstance(error, RetryAfter):
        return error.seconds
    tries = TRANSIENT_TRIES if isinstance(error, Transient) else UNEXPECTED_TRIES
    if isinstance(error, Permanent) or failures + 1 >= tries:
        return None
    return min(2.0**failures, LONGEST_BACKOFF) * random.uniform(0.75, 1)
