from itertools import accumulate

import numpy as np
import pytest

from odpredict.ingest.derive.silences import find_gaps
from odpredict.store.records.health import concerns

HOURS = range(6, 22)
GAPS = """select station, extract(hour from starts)::int, extract(hour from ends)::int, extract(hour from noticed)::int
          from odpredict_store.gaps where lasting = %s order by starts"""


@pytest.fixture
def hourly(make_agency):
    return make_agency("interval_minutes = 60")


def taps(day, each_hour=60, stations="ABC", until="24"):
    """A round trip from each station, evenly through the hours."""
    times = [
        f"{hour:02}:{number * 60 // each_hour:02}:{number % 60:02}" for hour in HOURS for number in range(each_hour)
    ]
    return [
        f"{station}{time},@{day} {time},{station},{way}"
        for time in times
        for station in stations
        for way in ("entry", "exit")
        if time < until
    ]


def gates(day, silent=()):
    counts = ((station, hour, 0 if station == "A" and hour in silent else 100) for hour in HOURS for station in "ABC")
    return [f"@{day} {hour:02}:00,@{day} {hour + 1:02}:00,{station},{n},{n}" for station, hour, n in counts]


def test_what_a_truncated_dump_lacks_is_missing_until_the_rest_arrives(hourly):
    hourly.rows("taps", *taps(4))
    report = hourly.rows("taps", *taps(5, until="14:20"))
    assert hourly.sql(GAPS, True) == [(None, 14, 3, 16)]
    assert (None, 14, 15, 14) in hourly.sql(GAPS, False)  # a live run sees at once that 14:00 was cut short
    assert hourly.one("select max(interval_start)::timestamp::text from station_actual") == "2024-03-05 13:00:00"
    with hourly.site.database.transaction() as connection:
        [concern] = concerns(connection, hourly.site.settings)
    assert "2024-03-05 are truncated" in concern and concern in report.notes
    assert "Held back from the views: 60 entries and 60 exits" in report.notes[-1]
    hourly.rows("taps", *taps(5))
    assert hourly.one("select count(*) from odpredict_store.gaps") == 0


def test_a_lacking_line_is_missing_also_when_the_earlier_day_arrives_later(hourly):
    hourly.rows("taps", *taps(5, stations="AB"))
    earlier = hourly.rows("taps", *taps(4))
    rows = "select count(*) from station_actual where station = 'C' and interval_start >= '2024-03-05 03:00'"
    assert (hourly.sql(GAPS, True), hourly.one(rows)) == ([(2, 3, 3, 7)], 0)
    hourly.withdraw(earlier)
    assert hourly.one(rows) == 24


def test_a_first_day_that_starts_in_the_afternoon_has_no_morning(hourly):
    morning = "select count(*) from station_actual where interval_start < '2024-03-04 15:00'"
    hourly.rows("taps", *sorted(set(taps(4)) - set(taps(4, until="15:00"))))
    assert (hourly.one(morning), hourly.totals[0]) == (0, 3 * 60 * 7)
    hourly.rows("taps", *taps(5), *taps(6))
    assert (hourly.one(morning), hourly.totals[0]) == (0, 3 * 60 * (7 + 16 + 16))
    assert hourly.one("select count(*) from odpredict_store.gaps where ends > '2024-03-05 03:00'") == 0


def test_a_first_day_that_stops_at_noon_has_no_afternoon(hourly):
    hourly.rows("taps", *taps(4, until="12:00"))
    assert hourly.one("select max(interval_start)::timestamp::text from station_actual") == "2024-03-04 11:00:00"


def test_what_else_a_first_day_lacks_shows_once_the_next_has_ended(hourly):
    hourly.rows("taps", *sorted(set(taps(4, stations="AB")) - set(taps(4, until="09:00"))))
    assert hourly.sql(GAPS, True) == []
    hourly.rows("taps", *taps(5))
    assert set(hourly.sql(GAPS, True)) == {(None, 3, 9, 2), (2, 3, 3, 2)}


def test_gate_counts_that_are_far_too_high_do_not_make_a_quiet_day_a_cut_one(hourly):
    hourly.rows("taps", *taps(4), *taps(5, each_hour=45))
    hourly.rows("counts", *gates(4), *(row.replace("100", "200") for row in gates(5)))
    assert hourly.sql(GAPS, True) == []


MORNING = {6: 35, 7: 125, 8: 171, 9: 175}


def morning(day, level=1.0):
    """Each station's entries, as rows of od."""
    row = "@{0} {1:02}:00,@{0} {2:02}:00,{3},B,{4}"
    return [row.format(day, hour, hour + 1, at, int(level * n)) for hour, n in MORNING.items() for at in "AC"]


def morning_gates(day, counts):
    return [f"@{day} {hour:02}:00,@{day} {hour + 1:02}:00,{at},{n}," for at in "AC" for hour, n in counts(at).items()]


QUIET = {hour: int(0.6 * n) for hour, n in MORNING.items()}
FAULTY_GATES = {
    "an hour early": lambda _: {hour - 1: n for hour, n in QUIET.items()},
    "cumulative": lambda _: dict(zip(QUIET, accumulate(QUIET.values()), strict=True)),
    "doubled": lambda _: {hour: 2 * n for hour, n in QUIET.items()},
    "one station tripled": lambda at: {hour: n * (3 if at == "A" else 1) for hour, n in QUIET.items()},
    "one wild count": lambda at: QUIET | ({7: 701} if at == "A" else {}),
}


def test_faulty_gate_counts_do_not_cost_a_quiet_day_its_cards(hourly):
    hourly.rows("od", *morning(4), *morning(5, 0.6))
    hourly.rows("counts", *morning_gates(4, lambda _: MORNING))
    trips = "select sum(trips) from od_actual where interval_start > '2024-03-05'"
    for fault, counts in FAULTY_GATES.items():
        faulty = hourly.rows("counts", *morning_gates(5, counts))
        assert hourly.one(trips) == 2 * sum(QUIET.values()), fault
        hourly.withdraw(faulty)
    hourly.rows("counts", *morning_gates(5, lambda _: MORNING))
    assert hourly.one(trips) is None


def test_one_earlier_day_of_faulty_gate_counts_does_not_either(hourly):
    hourly.rows("od", *morning(4), *morning(5), *morning(6), *morning(7, 0.6))
    for day, counts in {4: MORNING, 5: MORNING, 6: QUIET, 7: QUIET}.items():
        hourly.rows("counts", *morning_gates(day, lambda _, counts=counts: counts))
    assert hourly.one("select sum(trips) from od_actual where interval_start > '2024-03-07'") == 2 * sum(QUIET.values())


def test_a_quiet_day_is_kept(hourly):
    hourly.rows("taps", *taps(4), *taps(5, each_hour=3))
    assert hourly.one("select count(*) from odpredict_store.gaps") == 0


def test_a_dump_that_lacks_half_its_cards_is_given_away_by_its_last_row_or_by_the_gates(hourly):
    hourly.rows("taps", *taps(4))
    half = "\n".join(["card,time,station,direction", *taps(5, each_hour=30)]).replace("@", "2024-03-0")
    cut = hourly.load("taps", half[:-2])
    assert hourly.sql(GAPS, True) == [(None, 3, 3, 2)]
    hourly.load("taps", half, replaces=cut.file_id)
    assert hourly.sql(GAPS, True) == []
    hourly.rows("counts", *gates(4), *gates(5))
    assert hourly.sql(GAPS, True) == [(None, 3, 3, 2)]


def dump(day, cards, order=int):
    times = ((card, f"@{day} {6 + card % 16:02}:{card % 59:02}") for card in sorted(cards, key=order))
    return [f"{card},{time},{'ABC'[card % 3]},{way}" for card, time in times for way in ("entry", "exit")]


@pytest.mark.parametrize("order", [str, int, lambda card: -int(card)])
def test_a_dump_that_is_sorted_by_card_and_cut_at_a_line_break_is_not_a_quiet_day(hourly, order):
    cards = range(7, 14_000, 7)
    hourly.rows("taps", *dump(4, cards, order))
    hourly.rows("taps", *dump(5, cards, order))
    quiet = hourly.rows("taps", *dump(6, cards[::5], order))
    assert hourly.sql(GAPS, True) == []
    hourly.withdraw(quiet)
    assert "sorted by card" in hourly.rows("taps", *dump(6, cards, order)[:2000]).notes[0]
    assert hourly.sql(GAPS, True) == [(None, 3, 3, 2)]
    hourly.rows("taps", *dump(6, cards, order)[2000:])
    assert hourly.sql(GAPS, True) == []


def test_single_tickets_at_the_end_of_each_dump_do_not_make_a_quiet_day_a_cut_one(hourly):
    for day, one_in in ((4, 1), (5, 1), (6, 5)):
        tickets = range(day * 100_000, day * 100_000 + 700)
        report = hourly.rows("taps", *dump(day, [*range(1500), *tickets][::one_in]))
    assert "sorted by card" not in str(report.notes) and hourly.sql(GAPS, True) == []


def test_zero_gate_counts_for_hours_are_a_gap_unless_the_station_was_closed(hourly):
    hourly.rows("counts", *gates(4), *gates(5, silent=(7, 12, 13, 14)))
    assert hourly.sql(GAPS, True) == [(0, 12, 15, 13)]
    assert hourly.sql(GAPS, False) == [(0, 7, 8, 7), (0, 12, 15, 12)]
    assert hourly.one("select count(*) from station_actual where entries = 0") == 1
    hourly.load("events", "start,end,station,kind\n2024-03-05 12:00,2024-03-05 15:00,A,closed\n")
    assert hourly.one("select count(*) from station_actual where entries = 0") == 4


def test_a_long_outage_does_not_become_normal(hourly):
    days = [row.replace("@1", f"2024-03-{day:02}") for day in range(5, 23) for row in gates(1, silent=HOURS)]
    hourly.rows("counts", *gates(4), *days)
    assert hourly.one("select count(*) from station_actual where station = 'A'") == len(HOURS)


def known_at(gaps, now):
    return {
        (station, at, lasting)
        for station, start, end, noticed, lasting in gaps
        for at in range(start, min(end, now + 1))
        if noticed <= now
    }


@pytest.mark.parametrize("seed", range(10))
def test_what_is_known_of_gaps_at_a_time_does_not_depend_on_later_records(seed):
    chance = np.random.default_rng(seed)
    usual = chance.uniform(0, 1, (48, 1)) * np.array([2, 30, 100, 300])
    counts, filled = chance.poisson(usual).astype(float), chance.choice([1, 1, 1, 0.3], 48)
    for station in (1, 2, 3, slice(None), slice(None)):
        counts[(start := chance.integers(48)) : start + chance.integers(1, 12), station] = 0
    gaps = find_gaps(counts, usual, filled, 30)
    assert gaps
    for now in range(48):
        for later in (0, np.nan):  # as live taps and live gate counts have it
            so_far = np.where(np.arange(48)[:, None] <= now, counts, later)
            assert known_at(find_gaps(so_far, usual, filled, 30), now) == known_at(gaps, now)
