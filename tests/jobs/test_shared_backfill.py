from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from odpredict.jobs import publish
from odpredict.jobs.shared_backfill import SharedBackfill

FIRST_DAY = date(2024, 3, 12)


def test_an_interrupted_backfill_resumes_and_a_finished_one_starts_afresh(simulated_site):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    span = site.clock.span("2024-03-12", "2024-03-14")
    assert SharedBackfill.begin(site, span, replace=False).issue(FIRST_DAY).written == 4

    resumed = SharedBackfill.begin(site, span, replace=False)
    assert [resumed.issue(day).written for day in resumed.days] == [0, 4]
    assert resumed.finish().written == 8

    assert SharedBackfill.join(site, span, replace=False) is None
    assert SharedBackfill.begin(site, span, replace=False).issue(FIRST_DAY).written == 4


def test_corrected_records_make_an_interrupted_backfill_start_afresh(simulated_site, load):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    span = site.clock.span("2024-03-12", "2024-03-14")
    SharedBackfill.begin(site, span, replace=False).issue(FIRST_DAY)
    load(site, "counts", "interval_start,interval_end,station,entries\n2024-03-11 07:00,2024-03-11 08:00,S001,99\n")
    assert SharedBackfill.begin(site, span, replace=False).issue(FIRST_DAY).written == 4


def test_two_workers_that_meet_on_a_day_issue_it_once(simulated_site):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    work = SharedBackfill.begin(site, site.clock.span("2024-03-12", "2024-03-13"), replace=False)
    with ThreadPoolExecutor() as pool:
        assert sorted(counts.written for counts in pool.map(work.issue, [FIRST_DAY] * 2)) == [0, 4]


def test_a_cancelled_backfill_leaves_each_issue_whole_or_as_it_was(simulated_site, query, monkeypatch):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    span = site.clock.span("2024-03-12", "2024-03-13")

    def stored():
        return [
            query(site, f"select v::text from {view} v order by 1") for view in ("forecast_runs", "od_forecast_history")
        ]

    def cancelled(*_):
        raise KeyboardInterrupt

    def cancel_after_the_published_values():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(publish, "_write_members", cancelled)
            SharedBackfill.begin(site, span, replace=False).issue(FIRST_DAY)

    cancel_after_the_published_values()
    assert stored() == [[], []]

    work = SharedBackfill.begin(site, span, replace=False)
    assert work.issue(FIRST_DAY).written == work.finish().written == 4
    whole = stored()
    cancel_after_the_published_values()
    assert stored() == whole
