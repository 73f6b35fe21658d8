from odpredict.jobs.shared_backfill import SharedBackfill


def test_an_interrupted_backfill_resumes_and_a_finished_one_starts_afresh(simulated_site):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    span = site.clock.span("2024-03-12", "2024-03-14")
    interrupted = SharedBackfill.begin(site, span, replace=False)
    assert interrupted.take(interrupted.days[0]).written == 4

    resumed = SharedBackfill.begin(site, span, replace=False)
    assert resumed.days_done() == resumed.days[:1]
    assert [resumed.take(day).written for day in resumed.days] == [0, 4]
    assert resumed.finish().written == 8

    assert SharedBackfill.join(site, span, replace=False) is None
    assert SharedBackfill.begin(site, span, replace=False).days_done() == []


def test_corrected_records_make_an_interrupted_backfill_start_afresh(simulated_site, load):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    span = site.clock.span("2024-03-12", "2024-03-14")
    interrupted = SharedBackfill.begin(site, span, replace=False)
    interrupted.take(interrupted.days[0])
    load(site, "counts", "interval_start,interval_end,station,entries\n2024-03-11 07:00,2024-03-11 08:00,S001,99\n")
    assert SharedBackfill.begin(site, span, replace=False).days_done() == []


def test_a_day_that_another_worker_holds_is_passed_over(simulated_site):
    site, _ = simulated_site(days=10, hours=("06:00", "09:00"))
    work = SharedBackfill.begin(site, site.clock.span("2024-03-12", "2024-03-13"), replace=False)
    with site.database.exclusively(f"backfill {work.days[0].start}"):
        assert work.take(work.days[0]) is None
    assert work.take(work.days[0]).written == 4
