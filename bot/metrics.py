"""Prometheus metrics: counts and durations, never content. Nothing is recorded until `enable`."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from storage import Db, audit, usage, work

BUCKETS = (0.05, 0.25, 1, 2.5, 5, 10, 20, 45, 120)
TIMES = {
    "turn": "From a message's arrival to its answer's commit.",
    "model": "For one step of a turn, retries included.",
    "tool": "For one call of a tool.",
}

_histograms: dict[str, Any] = {}


def enable() -> None:
    """Start recording durations."""
    from prometheus_client import Histogram

    for name, about in TIMES.items():
        _histograms[name] = Histogram(
            f"sayso_{name}_seconds", about, buckets=BUCKETS, registry=None
        )


def observe(name: str, seconds: float) -> None:
    """Record a duration. `name` is a key of `TIMES`."""
    if _histograms:
        _histograms[name].observe(seconds)


@contextlib.contextmanager
def timed(name: str) -> Iterator[None]:
    """Record how long the `with` block takes, unless it raises."""
    began = time.monotonic()
    yield
    observe(name, time.monotonic() - began)


def exposition(db: Db) -> bytes:
    """Render the page /metrics.

    Durations are this process's own. The counts come from the store, and cover all processes.
    """
    from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

    registry = CollectorRegistry()
    for histogram in _histograms.values():
        registry.register(histogram)
    Counter("sayso_turns", "Turns begun.", registry=registry).inc(work.turns_begun(db))
    depths = Gauge("sayso_queue_depth", "What waits.", ["queue"], registry=registry)
    for queue, depth in work.depths(db).items():
        depths.labels(queue).set(depth)
    decisions = Counter("sayso_decisions", "Audit rows.", ["event"], registry=registry)
    for event, count in audit.counts(db).items():
        decisions.labels(event).inc(count)
    tokens = Counter("sayso_tokens", "Tokens used.", ["model", "kind"], registry=registry)
    for row in usage.since(db, 0, usage.EVERYONE):
        for kind in ("input", "cached", "output"):
            tokens.labels(row.model, kind).inc(getattr(row, kind))
    return generate_latest(registry)
