"""A GTFS feed's trains by link and hour, on each of its different days."""

from collections import Counter, defaultdict
from datetime import date

import numpy as np
import pandas as pd

from odpredict.domain.clock import DAY, days
from odpredict.domain.timetable import TIMETABLE_HOURS
from odpredict.ingest.kinds.gtfs.files import GtfsFiles, seconds
from odpredict.ingest.kinds.reference_data import accepted
from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.values import BadValue, as_id
from odpredict.store.records.reference_data import Row

LINK = ["from_key", "to_key", "line"]
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
HOUR = 3600
ADDED = 1  # an exception_type; the other removes
LONGEST_CALENDAR = 30 * 365 * DAY  # some end in the year 9999


def read_timetable(feed: GtfsFiles, hops: pd.DataFrame, services: pd.Series) -> tuple[list[Row], list[Row]]:
    """The days, and their departures. `services` has each trip's service_id. Without a calendar, all run every day."""
    if hops.empty:
        return [], []
    grouped = hops.groupby(LINK)
    links = list(grouped.size().index)
    trains = _trains_by_service(feed, hops.assign(link=grouped.ngroup()), services)
    calendar = _calendar(feed, set(services))
    dates: dict[frozenset[str], list[date]] = defaultdict(list)
    for day, running in calendar.items():
        dates[running].append(day)
    usual = [
        Counter(running for day, running in calendar.items() if day.weekday() == weekday).most_common(1)
        for weekday in range(len(WEEKDAYS))
    ]
    # A weekday that a short feed never reaches is like its commonest day.
    commonest = max(dates, key=lambda running: len(dates[running]), default=frozenset(services))
    weekdays = [found[0][0] if found else commonest for found in usual]
    lines, different, departures = sorted(hops["line"].unique()), dict[bytes, Row](), []
    for running in dict.fromkeys([*dates, *weekdays]):
        counts = np.zeros(len(links) * TIMETABLE_HOURS, np.int32)
        for service in running & trains.keys():
            counts[trains[service].index] += trains[service].to_numpy()
        if (key := counts.tobytes()) not in different:  # many feeds have a service_id for each date
            departures += [
                dict(zip(LINK, link, strict=True)) | {"day": len(different), "trains": np.trim_zeros(own, "b").tolist()}
                for link, own in zip(links, counts.reshape(len(links), -1), strict=True)
                if own.any()
            ]
            different[key] = {"day": len(different), "dates": [], "weekdays": [], "lines": lines}
        different[key]["dates"] += map(str, dates.get(running, ()))
        different[key]["weekdays"] += [weekday for weekday, own in enumerate(weekdays) if own == running]
    return list(different.values()), departures


def _trains_by_service(feed: GtfsFiles, hops: pd.DataFrame, services: pd.Series) -> dict[str, pd.Series]:
    """For each service, its departures by link × TIMETABLE_HOURS + hour. A trip with frequencies is their template."""
    starts = pd.DataFrame(
        [
            (row["trip"], start)
            for rows in feed.rows_if_any("frequencies.txt", "trip_id start_time end_time headway_secs")
            for row in accepted(
                rows,
                trip=rows.labels("trip_id"),
                start=seconds(rows, "start_time"),
                end=seconds(rows, "end_time"),
                headway=rows.numbers_in("headway_secs", 10, TIMETABLE_HOURS * HOUR),
            )
            if None not in row.values()
            for start in np.arange(row["start"], min(row["end"], TIMETABLE_HOURS * HOUR), row["headway"])
        ],
        columns=["trip", "start"],
    )
    if len(starts):
        hops = hops.assign(first=hops.groupby("trip")["leaves"].transform("first")).merge(starts, "left", "trip")
        hops["leaves"] += (hops["start"] - hops["first"]).fillna(0)
    hops = hops[hops["leaves"] < TIMETABLE_HOURS * HOUR]
    cells = hops["link"] * TIMETABLE_HOURS + (hops["leaves"] // HOUR).astype(int)
    return {str(service): own.value_counts() for service, own in cells.groupby(hops["trip"].map(services))}


def _calendar(feed: GtfsFiles, wanted: set[str]) -> dict[date, frozenset[str]]:
    """Which of the `wanted` services run on each date from the first to the last."""
    running: dict[date, set[str]] = defaultdict(set)
    for rows in feed.rows_if_any("calendar.txt", f"service_id start_date end_date {' '.join(WEEKDAYS)}"):
        flags = {name: rows.numbers_in(name, 0, 1) for name in WEEKDAYS}
        ends = {"first": _dates(rows, "start_date"), "last": _dates(rows, "end_date")}
        for row in accepted(rows, service=rows.labels("service_id"), **ends, **flags):
            if row["service"] in wanted:
                for day in days(row["first"], row["first"] + min(row["last"] - row["first"], LONGEST_CALENDAR) + DAY):
                    running[day].update([row["service"]] if row[WEEKDAYS[day.weekday()]] else ())
    for rows in feed.rows_if_any("calendar_dates.txt", "service_id date exception_type"):
        kinds = rows.numbers_in("exception_type", 1, 2)
        for row in accepted(rows, service=rows.labels("service_id"), date=_dates(rows, "date"), kind=kinds):
            if row["service"] in wanted:
                (running[row["date"]].add if row["kind"] == ADDED else running[row["date"]].discard)(row["service"])
    return {day: frozenset(services) for day, services in running.items()}


def _dates(rows: Rows, name: str) -> np.ndarray:
    def parse(text: str) -> date:
        try:
            return date.fromisoformat(as_id(text))
        except ValueError:
            raise BadValue("is not a date like 20240304") from None

    return rows.parse(name, parse, None)
