"""Stations that have no records to forecast from: those that never had any, and those that have left the feed."""

from typing import TYPE_CHECKING

import numpy as np

from odpredict.domain.feeds import FEEDS

if TYPE_CHECKING:
    from odpredict.snapshot.view import Snapshot

SILENT_DAYS = 7


def silent_stations(snapshot: "Snapshot", history_days: int) -> np.ndarray:
    """[N] those without a record in the last SILENT_DAYS that have any, unless they are closed or may borrow."""
    past = snapshot.past
    silent = past.cached("silent stations", lambda: _silent(past, history_days))
    if not silent.any():
        return silent
    return silent & ~_has_records(snapshot, np.flatnonzero(snapshot.has_counts & ~past.has_counts))


def _silent(past: "Snapshot", history_days: int) -> np.ndarray:
    timeline, stations = past.timeline, past.network.stations
    known, heard, week = np.flatnonzero(past.has_counts), np.zeros(len(stations), bool), list[np.ndarray]()
    for day in np.unique(timeline.day[known])[::-1]:
        if len(week) < SILENT_DAYS and (on_day := _has_records(past, t := known[timeline.day[known] == day])).any():
            heard |= on_day
            week.append(t)
        if heard.all():
            break
    if heard.all() or not week:
        return np.zeros(len(stations), bool)
    silent = ~heard & (past.is_expected(np.concatenate(week)).mean(axis=0) >= 0.5)
    newest = timeline.ordinal[timeline.day[known[-1]]]
    is_new = np.array(
        [
            newest - station.opened_on.toordinal() < history_days
            if station.opened_on
            else bool(station.like_station or station.daily_entries)
            for station in stations
        ]
    )
    if (silent & is_new).any():  # a new station that has had records and lost them has left the feed too
        silent &= ~is_new | _has_records(past, known)
    return silent


def _has_records(snapshot: "Snapshot", t: np.ndarray) -> np.ndarray:
    """[N]. Trips without exit times give no exits, so a station may be named only as their destination."""
    heard = np.any([snapshot.has_record(t, feed).any(axis=0) for feed in FEEDS], axis=0)
    if not heard.all() and np.isnan(snapshot.counts(t, "cards")[..., 1]).all():
        for cells in snapshot.cells(t):
            heard[cells["destination"]] = True
    return heard
