"""When each flow runs, in the site's time zone."""

from collections import defaultdict
from datetime import date, datetime, timedelta
from itertools import count

from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule

from odpredict.domain.axes import Interval, Intervals
from odpredict.domain.clock import DAY, Clock, days
from odpredict.site import Site

SCORE_AFTER = timedelta(minutes=30)  # these count from cards_ready
MAINTENANCE_AFTER = timedelta(minutes=45)
RETRAIN_AFTER = timedelta(hours=2)
EXTRA_SERVICE_AHEAD = timedelta(hours=12)
WEATHER_MINUTE = 52  # off every interval boundary

Schedule = CronSchedule | IntervalSchedule


def schedules(site: Site) -> dict[str, list[Schedule]]:
    zone, operations = site.settings.network.timezone, site.settings.operations
    ready = datetime.combine(date(2000, 1, 1), site.settings.feeds.cards_ready)

    def cron(text: str) -> list[Schedule]:
        return [CronSchedule(cron=text, timezone=zone)]

    return {
        "ingest-cards": cron(f"{ready:%-M %-H} * * *"),
        "ingest-weather": cron(f"{WEATHER_MINUTE} * * * *"),
        "retrain": cron(f"{operations.retrain_at or ready + RETRAIN_AFTER:%-M %-H} * * {operations.retrain_day[:3]}"),
        "forecast": _issue_times(Clock(site.settings), grace(site)),
        "score": cron(f"{ready + SCORE_AFTER:%-M %-H} * * *"),
        "maintenance": cron(f"{ready + MAINTENANCE_AFTER:%-M %-H} * * *"),
        "backfill": [],
        "what-if": [],
    }


def grace(site: Site) -> timedelta:
    """Without a live feed there is nothing to wait for."""
    feeds = site.settings.feeds
    is_live = feeds.counts_delay_minutes is not None or feeds.cards_delay_minutes is not None
    return timedelta(seconds=site.settings.operations.grace_seconds * is_live)


def unscheduled_issues(site: Site) -> list[Interval]:
    """The coming issues that are due only because the calendar extends a service day. The schedule lacks them."""
    clock, usual = site.clock, Clock(site.settings)
    coming = clock.issues(clock.next_boundary(clock.now()), clock.interval(clock.now() + EXTRA_SERVICE_AHEAD))
    extra = [issue for issue in coming if not usual.is_issue(issue)]
    runs_at_all_hours = extra and isinstance(_issue_times(usual, grace(site))[0], IntervalSchedule)
    return [] if runs_at_all_hours else extra


def year_of_issues(clock: Clock) -> list[Intervals]:
    """Each day's issues for the coming year, which has every clock change in it."""
    today = clock.now().date()
    return [Intervals(clock.first_issue(day), clock.service(day).stop) for day in days(today, today + 370 * DAY)]


def _issue_times(clock: Clock, wait: timedelta) -> list[Schedule]:
    starts = [clock.start(issue) for day in year_of_issues(clock) for issue in day]
    walls = {start.time() for start in starts}
    if any(start.fold for start in starts):
        # Prefect drops a time that one schedule repeats on the wall clock. So several take turns, none of which has
        # two runs an hour apart. Their runs in closed hours end at once.
        return _in_turns(clock, wait, next(turns for turns in count(2) if 60 % (turns * clock.minutes)))
    if len(walls) >= clock.slots_per_day:
        return _in_turns(clock, wait, 1)
    minutes, hours = defaultdict(list), defaultdict(list)
    for moment in sorted((datetime.combine(date.min, wall) + wait).time() for wall in walls):
        minutes[moment.hour].append(str(moment.minute))
    for hour, its_minutes in minutes.items():
        hours[",".join(its_minutes)].append(str(hour))
    second = f" {wait.seconds % 60}" if wait.seconds % 60 else ""
    return [
        CronSchedule(cron=f"{its_minutes} {','.join(its_hours)} * * *{second}", timezone=clock.zone.key)
        for its_minutes, its_hours in hours.items()
    ]


def _in_turns(clock: Clock, wait: timedelta, turns: int) -> list[Schedule]:
    first, every = clock.interval(datetime(2020, 1, 1)), timedelta(minutes=turns * clock.minutes)
    return [
        IntervalSchedule(interval=every, anchor_date=clock.start(first + turn) + wait, timezone=clock.zone.key)
        for turn in range(turns)
    ]
