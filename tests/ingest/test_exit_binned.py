import numpy as np
import pytest

from odpredict.ingest import load_file
from odpredict.snapshot import Snapshot
from odpredict.store.history import read_history
from odpredict.store.records.health import concerns

BY_EXIT = '[feeds]\ncards_delay_minutes = 0\n[sections]\nboarding_minutes = 3\n[files.od]\nbinned_by = "exit"'
LINKS = "from_station,to_station,minutes\nA,B,{}\n"


def test_trips_move_to_their_entries_by_travel_time_and_are_known_at_their_exit(make_agency):
    agency = make_agency(BY_EXIT)
    agency.load("links", LINKS.format(15))  # 20 minutes from gate to gate
    agency.rows("od", "@4 08:30,@4 08:45,A,B,90")
    assert agency.trips == [("4 08:00", "A", "B", 30), ("4 08:15", "A", "B", 60)]
    for time, known in (("08:30", 0), ("08:45", 90)):
        issue = agency.site.clock.issue_at(f"2024-03-04T{time}")
        with agency.site.database.transaction() as connection:
            snapshot = Snapshot.of(read_history(connection, agency.site.settings, range(issue, issue + 1)), issue)
            earlier = snapshot.now - np.arange(1, 5)
            assert (snapshot.od(earlier).sum(), snapshot.counts(earlier)[..., 0].sum()) == (known, known)
    agency.load("links", LINKS.format(40))
    assert agency.trips == [("4 07:45", "A", "B", 90)]


def test_no_trip_is_lost_or_cut_into_fractions_by_the_move(make_agency):
    agency, chance = make_agency(BY_EXIT), np.random.default_rng(0)
    agency.load("links", LINKS.format(7.3))
    trips = {(hour, a, b): int(chance.integers(1, 9)) for hour in range(8, 20) for a in "ABC" for b in "ABC"}
    agency.rows("od", *(f"@4 {hour:02}:00,@4 {hour:02}:15,{a},{b},{n}" for (hour, a, b), n in trips.items()))
    assert agency.totals == (sum(trips.values()), None, sum(trips.values()))
    assert all(count % 1 == 0 for *_, count in agency.trips)


@pytest.mark.parametrize("order", [("counts", "od"), ("od", "counts")])
def test_od_that_lags_the_gates_is_held_back_until_its_binning_is_set(make_agency, order, command):
    agency = make_agency()
    entries = [round(20 + 500 * np.exp(-(((slot - 20) / 5) ** 2))) for slot in range(48)]
    spans = [f"@4 {4 + n // 4}:{n % 4 * 15:02},@4 {4 + (n + 1) // 4}:{(n + 1) % 4 * 15:02}" for n in range(48)]
    agency.rows("counts", *(f"@{day} 08:00,@{day} 08:15,A,1," for day in (1, 2, 3)))
    rows = {
        "counts": [f"{span},A,{count}," for span, count in zip(spans, entries, strict=True)],
        "od": [f"{span},A,B,{count}" for span, count in zip(spans, np.roll(entries, 2), strict=True)],
    }
    note = [agency.rows(kind, *rows[kind], name=f"{kind}.csv") for kind in order][-1].notes[-1]
    assert 'binned_by = "exit"' in note and agency.trips == []
    assert note in command("train", "--model", "profile").err
    agency.configure('[files.od]\nbinned_by = "exit"')
    load_file(agency.site, "od", agency.site.folder / "od.csv")
    assert agency.totals[2] == sum(entries)
    assert max(agency.trips, key=lambda trip: trip[3])[0] == "4 09:00"
    with agency.site.database.transaction() as connection:
        assert concerns(connection, agency.site.settings) == []


def test_od_by_entry_is_left_alone(make_agency):
    agency, chance = make_agency("interval_minutes = 60"), np.random.default_rng(0)
    hours = {f"@4 {hour:02}:00,@4 {hour + 1:02}:00": 200 + 150 * (hour % 5) for hour in range(5, 23)}
    agency.rows("counts", *(f"{span},A,{count}," for span, count in hours.items()))
    assert agency.rows("od", *(f"{span},A,B,{chance.poisson(count)}" for span, count in hours.items())).notes == ()
