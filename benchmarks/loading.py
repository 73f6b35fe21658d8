"""Time loading a night's taps beside a pandas script, a live file early and late in the day, and a wide workbook.

    python -m benchmarks.loading                  9 M taps at 372 stations, in 5-minute intervals
    python -m benchmarks.loading --scale 0.1
    python -m benchmarks.loading --scale 10 --no-pandas --no-live --no-wide

Both sides run as commands, from the CSV file to committed OD and counts, and their totals are compared.
The workbook has a year of hourly entries at 300 stations. There pandas only reads and melts it, and stores nothing.
"""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg

DAY = date(2025, 6, 10)
TAPS, LIVE_TAPS, LIVE_FILES = 9_000_000, 100_000, 5
SETTINGS = '[network]\ntimezone = "UTC"\ninterval_minutes = 5\n[weather]\nprovider = "none"\n'
WIDE_DAYS, WIDE_STATIONS = 365, 300
WIDE_LAYOUT = '[files.counts]\nwide = "hours"\nconstants = { direction = "entry" }\n'


def pandas_melt(path: str, engine: str) -> None:
    table = pd.read_excel(path, engine=engine).melt(["date", "station"], var_name="hour", value_name="entries")
    print(table["entries"].sum())


def pandas_script(path: str, url: str) -> None:
    """What a data engineer would write: read, drop duplicates, sort, shift, group and COPY."""
    categories = {"card": "str", "station": "category", "direction": "category"}
    taps = pd.read_csv(path, engine="pyarrow", dtype=categories, parse_dates=["time"])
    taps["card"] = pd.factorize(taps["card"])[0]
    taps = taps.drop_duplicates().sort_values(["card", "time"], ignore_index=True)
    taps["interval_start"] = taps["time"].dt.floor("5min")
    following = taps.shift(-1)
    is_trip = (
        (taps["card"] == following["card"])
        & (taps["direction"] == "entry")
        & (following["direction"] == "exit")
        & (following["time"] - taps["time"] <= pd.Timedelta(hours=4))
    )
    trips = taps.assign(destination=following["station"])[is_trip]
    tables = {
        "plain_od (at timestamp, origin text, destination text, trips integer)": trips.groupby(
            ["interval_start", "station", "destination"], observed=True
        ).size(),
        "plain_counts (at timestamp, station text, entries integer, exits integer)": taps.groupby(
            ["interval_start", "station", "direction"], observed=True
        )
        .size()
        .unstack(fill_value=0),
    }
    from pyarrow import Table, csv

    with psycopg.connect(url) as connection:
        for definition, rows in tables.items():
            text = io.BytesIO()
            csv.write_csv(Table.from_pandas(rows.reset_index().rename(columns=str)), text)
            connection.execute(f"create table {definition}")
            with connection.cursor().copy(f"copy {definition.split()[0]} from stdin (format csv, header)") as copy:
                copy.write(text.getbuffer())


@contextmanager
def simulated_site(stations: int, taps: int, seed: int, settings: str = SETTINGS) -> Iterator[tuple]:
    from benchmarks.sites import temporary_site
    from odpredict.ingest import load_file
    from odpredict.simulation import Simulator

    with temporary_site(settings) as site:
        simulator = Simulator(site.settings, stations, taps // 2, seed)
        load_file(site, "stations", simulator.write("stations", site.folder / "stations.csv"))
        yield site, simulator


def write_taps(taps: pd.DataFrame, path: Path, copies: int = 1) -> str:
    """Each copy is the same journeys by other cards."""
    from pyarrow import Table, csv

    taps = taps.assign(time=taps["time"].dt.tz_localize(None).astype("datetime64[s]"))
    with path.open("wb") as file:
        for copy in range(copies):
            table = Table.from_pandas(
                taps.assign(card=taps["card"].astype("int64") + copy * 10**10), preserve_index=False
            )
            csv.write_csv(
                table, file, csv.WriteOptions(include_header=copy == 0, quoting_style="none", quoting_header="none")
            )
    return str(path)


def time_a_night(options: argparse.Namespace) -> None:
    from benchmarks.speed import command, report, run
    from odpredict.store.database import scalar

    copies = max(1, round(options.scale))
    with simulated_site(options.stations, round(TAPS * options.scale / copies), options.seed) as (site, simulator):
        taps = simulator.frame("taps", DAY)
        path = write_taps(taps, site.folder / "taps.csv", copies)
        print(f"{len(taps) * copies:,} taps, {Path(path).stat().st_size / 1e6:,.0f} MB")
        ours, peak = command(site, "ingest", "taps", path)
        report("odpredict ingest taps", f"{ours:.1f} s, {peak:.2f} GB")
        if options.pandas:
            theirs, peak = run(site, __file__, "--pandas-script", path, site.database.url)
            report("the pandas script", f"{theirs:.1f} s, {peak:.2f} GB:", f"{theirs / ours:.1f} times as long")
            with site.database.transaction() as connection:
                trips = [scalar(connection, f"select sum(trips) from {table}") for table in ("od_actual", "plain_od")]
            report("trips", f"{trips[0]:,.0f} and {trips[1]:,}")


def time_live_files(options: argparse.Namespace) -> None:
    """Each live file holds the next taps of the day, after all earlier ones have been loaded."""
    from benchmarks.speed import command, report, seconds
    from odpredict.ingest import load_file

    scale = min(options.scale, 1)
    with simulated_site(options.stations, round(TAPS * scale), options.seed) as (site, simulator):
        load_file(site, "taps", write_taps(simulator.frame("taps", DAY - timedelta(days=1)), site.folder / "eve.csv"))
        taps, size, done = simulator.frame("taps", DAY), round(LIVE_TAPS * scale), 0
        medians = []
        for name, start in (("early", size), ("late", int(0.85 * len(taps)))):
            load_file(site, "taps", write_taps(taps[done:start], site.folder / "earlier.csv"))
            timings: dict[str, list[float]] = {"command": [], "job": []}
            for number in range(2 * LIVE_FILES):
                done = start + (number + 1) * size
                path = write_taps(taps[done - size : done], site.folder / "live.csv")
                if number % 2:
                    timings["command"].append(command(site, "ingest", "taps", path)[0])
                else:
                    timings["job"].append(seconds(lambda: load_file(site, "taps", path)))  # noqa: B023
            medians.append(median := pd.DataFrame(timings).median())
            when = f"{size:,} live taps, {name} ({taps['time'][start]:%H:%M} to {taps['time'][done]:%H:%M})"
            report(when, *(f"{interface} {elapsed:.2f} s" for interface, elapsed in median.items()))
        report("late to early", *(f"{interface} {ratio:.2f}" for interface, ratio in (medians[1] / medians[0]).items()))


def write_wide_workbook(path: Path, stations: list[str], days: int, seed: int) -> int:
    """A row for each day and station, and a column for each hour. Returns the sum of its cells."""
    from xlsxwriter import Workbook

    random, hours = np.random.default_rng(seed), np.arange(24)
    by_hour = 0.01 + sum(np.exp(-((hours - peak) ** 2) / 8) for peak in (8, 18)) + 0.3 * (hours > 5)
    counts = random.poisson(random.lognormal(6, 0.7, (len(stations), 1)) * by_hour, (days, len(stations), 24))
    with Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["date", "station", *(f"H{hour:02}" for hour in hours)])
        for row, cells in enumerate(counts.reshape(-1, 24).tolist()):
            day, station = divmod(row, len(stations))
            sheet.write_row(row + 1, 0, [DAY - timedelta(days - day), stations[station], *cells])
    return int(counts.sum())


def time_a_wide_workbook(options: argparse.Namespace) -> None:
    from benchmarks.speed import command, report, run
    from odpredict.store.database import scalar

    settings = SETTINGS.replace("interval_minutes = 5", "interval_minutes = 60") + WIDE_LAYOUT
    with simulated_site(WIDE_STATIONS, TAPS, options.seed, settings) as (site, simulator):
        path, stations = site.folder / "year.xlsx", simulator.frame("stations")["station_id"].tolist()
        written = write_wide_workbook(path, stations, round(WIDE_DAYS * min(options.scale, 1)), options.seed)
        ours, peak = command(site, "ingest", "counts", str(path))
        report("odpredict ingest counts, wide", f"{ours:.1f} s, {peak:.2f} GB")
        for engine in options.engines if options.pandas else ():
            theirs, peak = run(site, __file__, "--pandas-melt", str(path), engine)
            report(
                f"pandas with {engine}", f"{theirs:.1f} s, {peak:.2f} GB:", f"we take {ours / theirs:.1f} times as long"
            )
        with site.database.transaction() as connection:
            report("entries", f"{scalar(connection, 'select sum(entries) from station_actual'):,.0f} of {written:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=1, help="times 9 M taps, all in one day")
    parser.add_argument("--stations", type=int, default=372)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--engines", nargs="+", default=["calamine", "openpyxl"], help="with which pandas reads")
    for part in ("night", "pandas", "live", "wide"):
        parser.add_argument(f"--{part}", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    if options.night:
        time_a_night(options)
    if options.live:
        time_live_files(options)
    if options.wide:
        time_a_wide_workbook(options)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--pandas-script"]:
        pandas_script(*sys.argv[2:])
    elif sys.argv[1:2] == ["--pandas-melt"]:
        pandas_melt(*sys.argv[2:])
    else:
        main()
