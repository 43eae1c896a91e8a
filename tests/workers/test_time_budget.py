"""Sharing a worker's time among files."""

from types import SimpleNamespace

from tools.workers import time_budget


def test_an_item_that_fails_or_never_ends_hides_no_other():
    def work(item):
        while item == "endless":
            pass
        return int(item)

    assert list(time_budget.each(work, ["x", "endless", "7"], 0.3)) == [None, None, 7]


def test_many_slow_items_leave_time_for_the_last_and_then_all_stops(monkeypatch):
    """Here a slow item uses up whatever it is allowed, by a clock of the test's own."""
    clock, allowed = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(process_time=lambda: clock.now))
    limit = time_budget._time_limit
    monkeypatch.setattr(time_budget, "_time_limit", lambda s: allowed.append(s) or limit(60))

    def work(item):
        if item == "slow":
            clock.now += allowed[-1]
            raise TimeoutError
        return item

    assert list(time_budget.each(work, ["slow"] * 50 + ["quick"], 1))[-1] == "quick"
    clock.now = 0
    assert list(time_budget.each(work, ["slow"] * 1000, 1)) == [None] * 1000
    assert clock.now < time_budget.ALLOWANCES + 1
