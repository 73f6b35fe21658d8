"""What the quality checks do to the public data sets, which are nearly clean.

    python -m benchmarks.data_quality [--verbose] [SET ...]

For each set: how many counts are called suspect or unusual, and the profile's error on the validation days with and
without the verdicts, and with the live level on top. It needs no database and trains nothing.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA, DATASETS, read_history
from odpredict.domain.calendar import Calendar
from odpredict.domain.clock import DAY, Clock, days
from odpredict.domain.events import Event, EventKind
from odpredict.domain.network import Network, Station
from odpredict.domain.verdicts import LEVEL_CHANGES, SUSPECT, Reason
from odpredict.ensemble.live_level import follow_live_level
from odpredict.ingest.quality.doubts import find_doubts
from odpredict.ingest.quality.in_memory import with_verdicts
from odpredict.models import profile
from odpredict.models.base import Request
from odpredict.settings import parse_settings
from odpredict.snapshot import Cells, Feed, History, Record, Snapshot, Timeline, Weather
from odpredict.snapshot.timeline import NEVER


class LongSet(NamedTuple):
    timezone: str
    country: str
    service: tuple[str, str]
    validation: tuple[str, str]


LONG_SETS = {
    "newyork": LongSet("America/New_York", "US", ("04:00", "04:00"), ("2024-06-17", "2024-07-29")),
    "seoul": LongSet("Asia/Seoul", "KR", ("05:00", "01:00"), ("2023-04-03", "2023-04-17")),
    "bogota": LongSet("America/Bogota", "CO", ("04:00", "23:00"), ("2015-12-07", "2016-01-18")),
}


def hourly_history(name: str) -> tuple[History, Calendar]:
    zone, country, (opens, closes), _ = LONG_SETS[name]
    site = {"timezone": zone, "country": country, "interval_minutes": 60, "service_start": opens, "service_end": closes}
    settings = parse_settings({"network": site, "feeds": {"counts_delay_minutes": 0}})
    clock, calendar = Clock(settings), Calendar(settings.network, {})
    rows = pd.read_parquet(DATA / name / "counts.parquet").astype({"station": str})
    rows["interval_start"] = rows.interval_start.dt.floor("h")
    rows = rows.reindex(columns=["interval_start", "station", "entries", "exits"])
    table = rows.groupby(["interval_start", "station"]).sum(min_count=1).unstack()
    network = Network(tuple(Station(id_, id_) for id_ in table["entries"].columns))
    counts = np.stack([table[measure].fillna(-1) for measure in ("entries", "exits")], axis=-1)
    records = [
        Record(clock.interval(at.to_pydatetime()), one[None]) for at, one in zip(table.index, counts, strict=True)
    ]
    timeline = Timeline(clock, calendar, days(table.index[0].date() - DAY, table.index[-1].date() + 3 * DAY))
    listed = pd.read_csv(DATA / name / "events.csv", parse_dates=["start", "end"], dtype={"station": str})
    events = [
        Event(clock.interval(start), clock.next_boundary(end), network.keys[station], EventKind.CROWD)
        for start, end, station in zip(
            listed.start.dt.to_pydatetime(), listed.end.dt.to_pydatetime(), listed.station, strict=True
        )
    ]
    gates, cards = Feed(timeline, len(network), 0, records), Feed(timeline, len(network), None)
    return History(timeline, network, gates, cards, Cells(lambda _: {}), Weather.none(), events), calendar


def rmse(history: History, span: tuple[str, str], *, follows: bool) -> tuple[float, float]:
    """Of the profile at horizon 1, for stations and for pairs, against every recorded count."""
    clock, squares = history.timeline.clock, ([], [])
    for issue in (interval for day in days(*map(date.fromisoformat, span)) for interval in clock.service(day)):
        snapshot = Snapshot.of(history, issue)
        request = replace(Request.next(snapshot), targets=snapshot.targets[:1])
        usual = profile.predict(snapshot, request.targets)
        given = follow_live_level(snapshot, request, usual, usual) if follows else usual
        squares[0].append((given.stations[0] - history.gates.totals[snapshot.now]) ** 2)
        squares[1].append(
            np.nan if given.od is None else np.nanmean((given.od[0] - snapshot.actuals.od(snapshot.now)) ** 2)
        )
    return float(np.sqrt(np.nanmean(squares[0]))), float(np.sqrt(np.mean(squares[1])))


def is_in_doubt(history: History, t: int) -> bool:
    """Whether the issue that follows a position is degraded by a leap, or by what looks like a fault's beginning."""
    timeline = history.timeline
    snapshot = Snapshot.of(history, int(timeline.interval[t]) + 1)
    if not snapshot.past.has_counts.any():
        return False
    so_far = np.arange(timeline.day.searchsorted(timeline.day[t]), t + 1)
    return any(find_doubts(snapshot, so_far)) or history.gates.verdicts.leaps.take(t, axis=0, mode="clip").any()


def report(name: str, *, verbose: bool) -> None:
    if name in LONG_SETS:
        (plain, calendar), span = hourly_history(name), LONG_SETS[name].validation
    else:
        settings, span = DATASETS[name].settings(), DATASETS[name].validation
        plain, calendar = read_history(DATA / name, settings), Calendar(settings.network, {})
    started = time.process_time()
    judged, seconds = with_verdicts(plain, calendar), time.process_time() - started
    verdicts, clock = judged.gates.verdicts, plain.timeline.clock
    known = ~np.isnan(plain.gates.totals[..., 0])
    suspect, unlearned = ((known & (table < NEVER)).sum() for table in (verdicts.from_scores, verdicts.from_learning))
    found = [*verdicts.known_at(NEVER), *judged.cards.verdicts.known_at(NEVER)]
    print(f"{name}: {known.sum():,} station intervals, judged in {seconds:.1f} s")
    print(f"  suspect {suspect}, not learned {unlearned / known.sum():.2%}")
    issues = np.flatnonzero(known.any(axis=1) & plain.timeline.in_service)
    print(f"  issues in doubt {sum(is_in_doubt(judged, t) for t in issues)} of {len(issues):,}")
    print(" ", dict(Counter(one.reason.value for one in found)))
    for one in found if verbose else ():
        if one.station is None or one.reason in {*SUSPECT, *LEVEL_CHANGES, Reason.MAYBE_SPIKE}:
            print(f"    {one.reason} at {one.station}, {clock.label(one.start)}, {one.end - one.start}: {one.factor}")
    for label, history, follows in (
        ("no checks", plain, False),
        ("verdicts", judged, False),
        ("live level", judged, True),
    ):
        print("  profile, {:12} stations {:9.3f}  od {:7.4f}".format(label, *rmse(history, span, follows=follows)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=["hangzhou", "shanghai", "beijing", *LONG_SETS])
    parser.add_argument("--verbose", action="store_true", help="list the verdicts on the network, and the suspect ones")
    options = parser.parse_args()
    for name in options.sets:
        report(name, verbose=options.verbose)


if __name__ == "__main__":
    main()
