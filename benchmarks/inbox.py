"""What a forecast's look into the inbox costs, with one new file among few old ones and among many.

    python benchmarks/inbox.py [--files 100000]

The many lie in one folder, or in a folder for each day. The old files all have one content, and are entered as seen
instead of being loaded one by one. It times a run that starts early, as under `odpredict worker`, from its scheduled
time on, and then one that starts only at that time.
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from itertools import count, product
from pathlib import Path
from statistics import median
from unittest.mock import patch

from odpredict.ingest.arrivals import LocalInbox
from odpredict.ingest.inbox import WATCHED_FILES, load_inbox
from odpredict.runtime import postgres
from odpredict.site import DATABASE_VARIABLE, Site

SETTINGS = '[network]\ntimezone = "UTC"\n[ingest]\nsettle_seconds = 0\n'
COUNTS = "interval_start,interval_end,station,entries\n2024-03-04 08:00,2024-03-04 08:15,A,{}\n"
REPEATS, FILES_A_DAY = 9, 288
EARLY_SECONDS = 4  # by which the new file precedes the scheduled time


def site_with_old_files(folder: Path, files: int, by_day: bool) -> Site:
    """It is moved after they were seen."""
    (first := folder.with_suffix(".first")).mkdir()
    (first / "odpredict.toml").write_text(SETTINGS)
    site = Site.create(first, "UTC")
    (first / "inbox/stations/stations.csv").write_text("station_id,name\nA,North\n")
    (first / "inbox/counts/first.csv").write_text(COUNTS.format(0))
    file_id = load_inbox(site)[-1].file_id
    for number in range(files):
        day = first / "inbox/counts" / (f"day-{number // FILES_A_DAY:05}" if by_day else "")
        day.mkdir(exist_ok=True)
        (day / f"counts-{number:012}.csv").write_text(COUNTS.format(0))
    for day in first.glob("inbox/counts/day-*"):
        os.utime(day, (0, 0))
    statement = "copy odpredict_store.inbox_files (kind, path, stamp, context, file_id) from stdin"
    with site.database.connection() as connection, connection.cursor().copy(statement) as copy:
        for arrival in LocalInbox(first / "inbox").arrivals("counts"):
            if arrival.key != "first.csv":
                copy.write_row(("counts", arrival.key, arrival.stamp, "", file_id))
    load_inbox(site)
    postgres.stop(first)
    return Site.load(first.rename(folder))


def live_pass(site: Site, number: int, early_seconds: float) -> float:
    (site.folder / f"inbox/counts/new-{number}.csv").write_text(COUNTS.format(number))
    scheduled = time.time() + early_seconds
    assert len(load_inbox(site, live=True, at=scheduled)) == 1
    return time.time() - scheduled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=100_000)
    many = parser.parse_args().files
    cases = {"few": (WATCHED_FILES, False), "many by day": (many, True), "many in one folder": (many, False)}
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, {DATABASE_VARIABLE: ""}):
        try:
            sites = [site_with_old_files(Path(folder, name), *case) for name, case in cases.items()]
            numbers, starts = count(1), {"started early": EARLY_SECONDS, "not started early": 0}
            seconds = defaultdict(list)
            for _, start, (name, site) in product(range(REPEATS), starts, zip(cases, sites, strict=True)):
                seconds[f"{name}, {start}"].append(live_pass(site, next(numbers), starts[start]))
        finally:
            for site in Path(folder).iterdir():
                postgres.stop(site)
    for name, each in seconds.items():
        print(f"{name}: median {1000 * median(each):.0f} ms, least {1000 * min(each):.0f} ms")


if __name__ == "__main__":
    main()
