"""What a backtest keeps from one week to the next is what a fresh reading gives."""

from datetime import date
from unittest.mock import Mock

import numpy as np

from odpredict.jobs.inputs import LongReader, read_long_snapshot
from odpredict.store import archive, history


def read(site, reading, day):
    with site.database.transaction(read_only=True) as connection:
        snapshot = reading(connection, site.clock.span(f"{day}T08:00", f"{day}T09:00"))
        return snapshot.od(np.arange(snapshot.now)), snapshot.hourly.counts


def afresh(site, day):
    return read(site, lambda connection, issues: read_long_snapshot(connection, site.settings, issues), day)


def test_only_the_trips_that_are_new_or_were_corrected_are_fetched_again(simulated_site, load, monkeypatch):
    (site, simulator), fetched, fetch = simulated_site(), [], history._cells
    monkeypatch.setattr(history, "_cells", lambda *given: fetched.extend(given[-1]) or fetch(*given))
    reader = LongReader(site.settings)
    read(site, reader.read, "2024-03-12")
    corrected = simulator.frame("od", date(2024, 3, 6), date(2024, 3, 7))
    load(site, "od", corrected.assign(trips=corrected.trips + 1))
    fetched.clear()
    trips, _ = read(site, reader.read, "2024-03-19")
    assert {site.clock.day(interval).day for interval in fetched} == {6, *range(12, 19)}
    np.testing.assert_array_equal(trips, afresh(site, "2024-03-19")[0])


def test_whole_stretches_of_older_days_are_read_once(simulated_site, monkeypatch):
    site, _ = simulated_site(kinds=["counts"], first=date(2024, 1, 1), days=80)
    monkeypatch.setattr(archive, "DAYS_AT_A_TIME", 7)
    reader = LongReader(site.settings)
    read(site, reader.read, "2024-03-12")
    monkeypatch.setattr(archive, "read_history", spy := Mock(wraps=history.read_history))
    _, counts = read(site, reader.read, "2024-03-19")
    assert [site.clock.day(call.args[-1].start) for call in spy.mock_calls] == [date(2024, 1, 8), date(2024, 1, 15)]
    np.testing.assert_array_equal(counts, afresh(site, "2024-03-19")[1])
