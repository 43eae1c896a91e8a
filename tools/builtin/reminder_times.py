"""Checks when a reminder or a task is to run, and compares schedules."""

import datetime
import itertools
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from storage import Db, people
from storage.reminders import Reminder
from tools import Context, ToolError
from tools.support import repeat_rules, times
from tools.support.due import NO_ZONE, once

TASKS_APART = 15 * 60  # Runs must be this many seconds apart, since each costs a model turn.
FURTHEST = 100 * 365 * 86400


class Timing(NamedTuple):
    """When something is to happen, as the model wrote it."""

    at: str
    cron: str
    repeat: str


def may_run_more_often(new: Reminder, old: Reminder) -> bool:
    """Any change to a repeat rule counts, unless the task then runs only once."""
    if new.repeat_rule or old.repeat_rule:
        is_same = repeat_rules.rule_of(new.repeat_rule) == repeat_rules.rule_of(old.repeat_rule)
        return new.repeats and not is_same
    return runs_more_often(new.cron, old.cron)


def runs_more_often(cron: str, other: str) -> bool:
    """Whether `cron` runs more often than `other`, by day or by year. An empty cron runs once."""
    if not (cron and other):
        return bool(cron)
    daily, in_weeks, in_year = (a > b for a, b in zip(_runs(cron), _runs(other), strict=True))
    # 52 weeks hold each weekday equally often, and 365 days hold each date once.
    return daily or (in_weeks and in_year)


def _runs(cron: str) -> tuple[int, int, int]:
    """Count a schedule's runs on a day when it is active, in 52 weeks, and in 365 days."""
    start = datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC)
    clock = CronSim(cron, start)
    noons = CronSim(" ".join(["0 12", *cron.split()[2:]]), start)
    daily = len(clock.hours) * len(clock.minutes)
    days = list(itertools.takewhile(lambda day: day < 365, ((n - start).days for n in noons)))
    return daily, daily * sum(day < 364 for day in days), daily * len(days)


def first_run(db: Db, context: Context, timing: Timing, is_task: bool) -> tuple[float, str, str]:
    """Return the time of the first run, the schedule's time zone, and its repeat rule if any."""
    at, cron, repeat = timing
    if repeat and (cron or not at):
        raise ToolError("Call again with repeat and at, which is its first time, and no cron.")
    if bool(at) == bool(cron):
        raise ToolError("Call again with either at or cron: at alone, unless it is to repeat.")
    zone = people.get(db, context.requester.id).zone
    if cron:
        return _first_of_cron(cron, zone, db.now, is_task), zone, ""
    if repeat and not zone:
        raise ToolError(NO_ZONE)
    start, zone = once(at, zone, context.asked_at, db.now + FURTHEST)
    if not repeat:
        return start, zone, ""
    try:
        rule = repeat_rules.schedule(repeat, start, zone)
        coming = list(itertools.islice(repeat_rules.times_after(rule, zone, start - 1), 100))
    except ValueError as error:
        raise ToolError(f"repeat is wrong: {error}.") from None
    if not coming:
        raise ToolError("repeat gives no time that will come.")
    _check_spacing(coming, is_task)
    return coming[0], zone, rule


def _check_spacing(coming: list[float], is_task: bool) -> None:
    if is_task and any(b - a < TASKS_APART for a, b in itertools.pairwise(coming)):
        raise ToolError(f"A task's runs must be {TASKS_APART // 60} minutes apart.")


def _first_of_cron(cron: str, zone: str, now: float, is_task: bool) -> float:
    """Check a cron schedule, and return the time of its first run."""
    if not zone:
        raise ToolError(NO_ZONE)
    coming = [now]  # The next runs are appended, to see how close together two can be.
    try:
        while (
            len(coming) < 30
            and len(cron.split()) == 5
            and (due := times.next_after(cron, zone, coming[-1]))
        ):
            coming.append(due)
    except CronSimError as error:
        raise ToolError(f"cron is wrong: {error}.") from None
    if len(coming) < 2:
        raise ToolError("cron needs five fields, such as 0 8 * * 1-5, and a time that will come.")
    _check_spacing(coming[1:], is_task)
    return coming[1]
