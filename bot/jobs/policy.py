"""When to try again."""

import random

from bot.jobs.model import Permanent, RetryAfter, Transient

# About six hours in all, which outlasts nearly every outage of GitHub's.
TRANSIENT_TRIES = 55
UNEXPECTED_TRIES = 3
LONGEST_BACKOFF = 600
# Runs in a row that end with their process, before the job is taken for the cause.
MOST_CUT_OFF = 8


def next_delay(error: Exception, failures: int) -> float | None:
    """Seconds until the next try, or None to give up. `failures` counts the earlier ones."""
    if isinstance(error, RetryAfter):
        return error.seconds
    tries = TRANSIENT_TRIES if isinstance(error, Transient) else UNEXPECTED_TRIES
    if isinstance(error, Permanent) or failures + 1 >= tries:
        return None
    # 1, 2, 4, 8 s, then gently: a job resumes within a third of the time that an outage lasted.
    return min(2.0**failures, 8 * 1.3 ** max(failures - 3, 0), LONGEST_BACKOFF) * random.uniform(
        0.75, 1
    )


def delay_after_cut_off(times: int) -> float | None:
    """As `next_delay`. The wide spread parts a job that kills its process from its neighbours."""
    if times >= MOST_CUT_OFF:
        return None
    return 0 if times < 3 else 2.0**times * random.uniform(0.1, 1)
