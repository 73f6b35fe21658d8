from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from odpredict.jobs.forecast import issue_forecast
from odpredict.jobs.train import retrain
from odpredict.models.base import State
from odpredict.models.versions import Version
from odpredict.site import Site
from odpredict.store.versions import add_versions, ids_in_use
from tests.support import blend_of, version_of

TRAINED = '[training]\nmodels = ["residual"]\n[training.residual]\nmembers = 1\nsteps = 30'


@pytest.fixture
def three_trainings(make_site):
    """Ids 1 and 2 on 11 March, 3 and 4 on the 18th, and 5, which validation refused, on the 25th."""
    site = make_site()
    both = [Version(model, State(), accepted=True) for model in ("residual", "blend")]
    with site.database.transaction() as connection:
        for day, versions in ((11, both), (18, both), (25, [Version("residual", State())])):
            add_versions(connection, site.clock, versions, site.clock.issue_at(f"2024-03-{day}"))
    return site


def in_use(site, time):
    with site.database.connection() as connection:
        return sorted(ids_in_use(connection, site.clock.parse(time), None))


def test_an_issue_uses_the_newest_accepted_versions_that_had_not_seen_beyond_it(three_trainings):
    assert [in_use(three_trainings, f"2024-03-{day}") for day in (10, 11, 17, 30)] == [[], [1, 2], [1, 2], [3, 4]]


def test_training_on_the_past_does_not_displace_a_newer_version(three_trainings, query):
    site = three_trainings
    with site.database.transaction() as connection:
        add_versions(
            connection, site.clock, [Version("residual", State(), accepted=True)], site.clock.issue_at("2024-03-01")
        )
    assert query(site, "select id from model_versions where published order by 1") == [(3,), (4,)]


def test_an_operator_can_roll_back_and_promote(three_trainings, command):
    seen = []
    for words in (["rollback"], ["rollback"], ["promote", 4], ["promote", 5], ["promote", 2]):
        assert command("models", *words).status == 0
        seen.append(in_use(three_trainings, "2024-03-30"))
    assert seen == [[1, 2], [], [3, 4], [4, 5], [1, 2]]
    assert len(command("models", "list").out.splitlines()) == 1 + 5


def test_the_list_gives_each_published_models_weights_in_the_blend(make_site, command):
    site = make_site()
    weights = {
        "residual": {"od": [0.8, 1], "entries": [0.5]},
        "residual by rows": {"entries": [0.25]},
        "pianet": {"od": [0]},
    }
    trained = [version_of("residual"), version_of("pianet"), blend_of(weights)]
    with site.database.transaction() as connection:
        add_versions(
            connection, site.clock, [replace(one, accepted=True) for one in trained], site.clock.issue_at("2024-03-11")
        )
    _, residual, pianet, _ = command("models", "list").out.splitlines()
    assert "entries 0.75, od 0.80" in residual and "none" in pianet


def test_two_trainings_at_once_leave_one_set_of_versions(simulated_site, query):
    site, _ = simulated_site(TRAINED)
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(retrain, [site] * 2, [site.clock.issue_at("2024-03-19")] * 2)
    assert {version.id for version in one.versions} == {version.id for version in other.versions}
    assert query(site, "select count(*) from model_versions where model = 'residual'") == [(1,)]


def test_a_backfill_trains_first_and_only_once(simulated_site, command, query):
    site, _ = simulated_site(TRAINED)
    for _ in range(2):
        assert command("backfill", "--from", "2024-03-19T08:00", "--to", "2024-03-19T10:00").status == 0
    trained = "select date_part('hour', trained_until), device from model_versions where model = 'residual'"
    assert [hour for hour, _ in query(site, trained)] == [8]


def test_training_on_the_past_is_not_reported_as_published(simulated_site):
    site, _ = simulated_site()
    newer, older = (retrain(site, site.clock.issue_at(day)) for day in ("2024-03-19", "2024-03-12"))
    assert [row[4:6] for row in newer.rows() if row[1] == "blend"] == [("yes", "yes")]
    assert [row[4:6] for row in older.rows() if row[1] == "blend"] == [("yes", "no")]


def test_versions_serve_on_after_the_horizons_change_but_not_once_the_settings_leave_them_out(
    simulated_site, command, query
):
    listed = '["residual", "pianet"]'
    site, _ = simulated_site(TRAINED.replace('["residual"]', listed) + "\n[training.pianet]\nsteps = 2")
    for version in retrain(site, site.clock.issue_at("2024-03-19")).versions:
        command("models", "promote", version.id)

    def issue_with(old, new):
        """The run's status, its number of horizons, and its models."""
        settings = site.folder / "odpredict.toml"
        settings.write_text(settings.read_text().replace(old, new))
        run = issue_forecast(Site.load(), site.clock.issue_at("2024-03-19T08:00")).run
        made = "select max(horizon), array_agg(distinct model) from od_forecast_history"
        return run.status, *query(site, made)[0]

    everything = ["blend", "pianet", "profile", "residual"]
    assert issue_with("horizons = 2", "horizons = 4") == ("ok", 4, everything)
    assert issue_with("horizons = 4", "horizons = 1") == ("ok", 1, everything)
    assert issue_with(listed, '["profile"]') == ("ok", 1, ["profile"])
