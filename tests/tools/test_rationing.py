"""Sharing a worker's time among files."""

from types import SimpleNamespace

from tools.support import rationing


def test_an_item_that_fails_or_never_ends_hides_no_other():
    def work(item):
        while item == "endless":
            pass
        return int(item)

    assert list(rationing.each(work, ["x", "endless", "7"], 0.3)) == [None, None, 7]


def test_many_slow_items_leave_time_for_the_last_and_then_all_stops(monkeypatch):
    """Here a slow item uses up whatever it is allowed, by a clock of the test's own."""
    clock, allowed = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(rationing, "time", SimpleNamespace(process_time=lambda: clock.now))
    limit = rationing._time_limit
    monkeypatch.setattr(rationing, "_time_limit", lambda s: allowed.append(s) or limit(60))

    def work(item):
        if item == "slow":
            clock.now += allowed[-1]
            raise TimeoutError
        return item

    assert list(rationing.each(work, ["slow"] * 50 + ["quick"], 1))[-1] == "quick"
    clock.now = 0
    assert list(rationing.each(work, ["slow"] * 1000, 1)) == [None] * 1000
    assert clock.now < rationing.ALLOWANCES + 1
