from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.retention import apply_retention
from odpredict.models.base import State
from odpredict.models.versions import Version
from odpredict.store.versions import add_versions


def age(query, site, weeks):
    query(site, "update odpredict_store.shelves set week = week - %s", 7 * weeks)
    query(site, "update odpredict_store.runs set started_at = started_at - %s * interval '1 week'", weeks)
    query(site, "update odpredict_store.versions set created_at = created_at - %s * interval '1 week'", weeks)


def test_forecasts_expire_by_when_they_were_written_and_actuals_never(simulated_site, query):
    site, _ = simulated_site(days=9)
    issue_forecast(site, site.clock.issue_at("2024-03-12T08:00"))
    actuals = "select (select sum(trips) from od_actual), (select sum(entries) from station_actual)"
    before = query(site, actuals)

    def horizons_after(weeks):
        age(query, site, weeks)
        apply_retention(site)
        return [horizon for (horizon,) in query(site, "select distinct horizon from od_forecast_history order by 1")]

    assert horizons_after(0) == [1, 2]
    assert horizons_after(4) == [1]
    assert horizons_after(8) == [1]
    assert horizons_after(3) == []
    assert query(site, "select * from forecast_runs") == []
    assert query(site, actuals) == before


def test_a_version_stays_while_it_is_published_named_or_the_one_to_roll_back_to(simulated_site, query):
    site, _ = simulated_site(days=9)
    issue = site.clock.issue_at("2024-03-12T08:00")
    issue_forecast(site, issue)
    with site.database.transaction() as connection:
        for week, accepted in enumerate([True, True, True, False, True], start=1):
            add_versions(
                connection,
                site.clock,
                [Version("pianet", State(), accepted=accepted)],
                issue + 168 * week,
            )
    query(site, "update odpredict_store.runs set version_ids = '{1}'")
    assert apply_retention(site).versions == 0
    age(query, site, 4)
    apply_retention(site)
    assert query(site, "select id from model_versions order by 1") == [(1,), (3,), (5,)]
