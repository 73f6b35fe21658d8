from datetime import date, datetime, timedelta

import pytest

from odpredict.domain.clock import Clock
from odpredict.jobs.nightly_cards import day_due
from odpredict.runtime.prefect import alarms
from odpredict.runtime.prefect.names import slug
from odpredict.runtime.prefect.schedules import schedules
from odpredict.settings import parse_settings
from odpredict.site import Site


def site_of(timezone, opens="03:00", closes="03:00", minutes=15, **feeds):
    network = {"timezone": timezone, "service_start": opens, "service_end": closes, "interval_minutes": minutes}
    return Site("id", None, parse_settings({"network": network, "feeds": feeds}), None)


def run_times(schedule, start, end):
    """As Prefect's server works them out."""
    from prefect.server.schemas import schedules as on_server

    theirs = getattr(on_server, type(schedule).__name__).model_validate(schedule.model_dump())
    return [moment.timestamp() for moment in theirs._get_dates_generator(10_000, start, end)]


@pytest.mark.parametrize(
    ("timezone", "opens", "closes", "minutes", "only_issues"),
    [
        ("Asia/Shanghai", "05:30", "23:30", 30, True),
        ("Asia/Kathmandu", "03:00", "03:00", 60, True),
        ("Europe/London", "03:00", "03:00", 20, True),
        ("America/New_York", "05:00", "00:30", 15, True),
        ("America/New_York", "05:00", "02:00", 15, False),  # open during the repeated hour
    ],
)
def test_a_forecast_is_scheduled_at_every_issue_time_across_clock_changes(
    timezone, opens, closes, minutes, only_issues
):
    site = site_of(timezone, opens, closes, minutes, counts_delay_minutes=0)
    clock, times = Clock(site.settings), schedules(site)["forecast"]
    for first in (datetime(2030, 3, 9), datetime(2030, 3, 30), datetime(2030, 10, 26), datetime(2030, 11, 2)):
        span = clock.span(first, first + timedelta(days=2))
        due = [clock.start(issue).timestamp() + 10 for issue in clock.issues(span.start, span.stop)]
        found = sorted(at for one in times for at in run_times(one, clock.start(span.start), clock.start(span.stop)))
        assert found == due if only_issues else set(due) < set(found)


def test_the_night_begins_for_the_alarms_at_the_later_of_the_usual_and_the_calendars_end(make_site, load, monkeypatch):
    made = make_site('interval_minutes = 60\nservice_start = "06:00"\nservice_end = "22:00"')
    load(made, "calendar", "date,service_end\n2024-12-24,20:00\n2024-12-31,23:00\n")
    site, events = Site.load(made.folder), []
    monkeypatch.setattr(alarms, "emit_event", lambda event, _, payload: events.append((event, payload["issued_at"])))
    monkeypatch.setattr(Clock, "is_current", lambda *_: True)
    for day in (24, 31):
        for issue in (site.clock.interval(datetime(2024, 12, day, hour)) for hour in (20, 21, 22)):
            if site.clock.is_issue(issue):
                alarms.announce_forecast(site, issue, None)
            else:
                alarms.announce_early_close(site, issue)
    assert events == [
        (alarms.ISSUED, "2024-12-24 19:00"),
        (alarms.LAST_ISSUED, "2024-12-24 19:00"),
        (alarms.ISSUED, "2024-12-31 20:00"),
        (alarms.ISSUED, "2024-12-31 21:00"),
        (alarms.LAST_ISSUED, "2024-12-31 22:00"),
    ]


def test_nightly_flows_follow_the_cards_in_local_time():
    nightly = schedules(site_of("Asia/Tokyo", cards_ready="23:45"))
    crons = {
        flow: (times[0].cron, times[0].timezone) for flow, times in nightly.items() if flow in ("ingest-cards", "score")
    }
    assert crons == {"ingest-cards": ("45 23 * * *", "Asia/Tokyo"), "score": ("15 0 * * *", "Asia/Tokyo")}


def test_the_night_looks_for_the_last_day_that_has_ended():
    assert day_due(Clock(site_of("UTC").settings), datetime(2024, 3, 5, 4, 0)) == date(2024, 3, 4)
    assert day_due(Clock(site_of("UTC").settings), datetime(2024, 3, 5, 3, 30)) == date(2024, 3, 3)
    assert day_due(Clock(site_of("UTC", cards_ready="02:00").settings), datetime(2024, 3, 5, 2, 0)) == date(2024, 3, 3)


def test_sites_with_any_names_get_keys_of_their_own():
    keys = {slug(name) for name in ("line-1", "Line 1", "杭州", "上海")}
    assert len(keys) == 4
    assert all(key.isascii() and key.replace("-", "").isalnum() for key in keys)
