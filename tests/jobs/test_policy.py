from itertools import count, takewhile

from bot.jobs.model import LONGEST_BACKOFF, Lane, RetryAfter, Transient, Workers, next_delay


def test_retries_begin_within_two_seconds_and_go_on_for_hours():
    delays = list(takewhile(bool, (next_delay(Transient(), failures) for failures in count())))
    assert delays[0] <= 2
    assert max(delays) <= LONGEST_BACKOFF
    assert 4 * 3600 < sum(delays) < 7 * 3600


def test_a_rate_limit_is_waited_out_however_often_it_comes():
    assert next_delay(RetryAfter(90, "limited"), 1000) == 90


def test_installations_take_turns_at_a_worker_that_comes_free():
    workers, turns = Workers(Lane.GIT), []
    for _ in range(6):
        turns.append(workers.next_up([1, 2, 3]))
        workers.take(turns[-1])
        workers.give_back(turns[-1])
    assert turns == [1, 2, 3, 1, 2, 3]
