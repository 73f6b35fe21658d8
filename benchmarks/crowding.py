"""Section loads against the simulator's true ones, and how often alerts fire on the public data.

python -m benchmarks.crowding sections
python -m benchmarks.crowding alerts hangzhou [--minutes 1] [--site DIR]
"""

import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.datasets import DATA, DATASETS, ZONE
from odpredict.api import Views
from odpredict.assignment.sections import section_loads
from odpredict.cli.common import print_table
from odpredict.ingest import load_file
from odpredict.jobs.backfill import backfill
from odpredict.runtime import postgres
from odpredict.settings import parse_settings
from odpredict.simulation import Simulator, simulated_history
from odpredict.site import Site
from odpredict.snapshot import Snapshot

app = typer.Typer()
SIZES = ((20, 15, 200_000), (80, 15, 1_200_000), (372, 5, 4_500_000))  # stations, interval minutes, trips a day


@app.command()
def sections(seed: int = 7) -> None:
    """Routes the true trips of a morning peak, so that the error is that of routing and timing alone."""
    rows = []
    for stations, minutes, trips in SIZES:
        network = {"timezone": "UTC", "interval_minutes": minutes}
        settings = parse_settings(
            {"network": network, "forecast": {"horizons": 6}, "feeds": {"counts_delay_minutes": 0}}
        )
        simulator = Simulator(settings, stations, trips, seed)
        clock, history = simulator.clock, simulated_history(simulator, date(2024, 3, 4), date(2024, 3, 9))
        snapshot = Snapshot.of(history, clock.issue_at("2024-03-08T08:00"))
        od, started = snapshot.actuals.od(snapshot.targets), time.process_time()
        loads = section_loads(snapshot, od, snapshot.targets, settings.sections).passengers
        seconds = time.process_time() - started
        truth = simulator.frame("sections", clock.start(snapshot.issue), clock.start(snapshot.issue + 6)).passengers
        errors = loads.ravel() - truth
        rows.append((stations, minutes, np.abs(errors).sum() / truth.sum(), errors.sum() / truth.sum(), seconds))
    print_table(("stations", "interval", "wmape", "bias", "cpu seconds"), rows)


@app.command()
def alerts(name: str, minutes: float = 1, site: Path | None = None) -> None:
    """Backfills the validation and test days with the default alert settings. --site keeps the site."""
    dataset = DATASETS[name]
    with TemporaryDirectory() as temporary:
        folder = site or Path(temporary) / name
        folder.mkdir()
        (folder / "odpredict.toml").write_text(
            f'[network]\ntimezone = "{ZONE}"\ncountry = "CN"\ninterval_minutes = {dataset.interval}\n'
            f'service_start = "{dataset.service[0]}"\nservice_end = "{dataset.service[1]}"\n'
            '[forecast]\nhorizons = 3\n[feeds]\ncounts_delay_minutes = 0\n[weather]\nprovider = "none"\n'
            f'[training]\nmodels = ["residual"]\nmax_minutes = {minutes}\n'
        )
        try:
            made = Site.create(folder, ZONE)
            for kind in ("stations", "links", "weather", "counts", "od"):
                for path in (DATA / dataset.folder).glob(f"{kind}.*"):
                    load_file(made, kind, path)
            backfill(made, made.clock.span(dataset.validation[0], dataset.test[1]))
            days = Views(made).query(
                """select interval_start::date as day, to_char(min(interval_start), 'Dy') as weekday,
                          count(distinct (interval_start, station)) as station_intervals,
                          count(*) filter (where kind = 'busy_station') as busy_station,
                          count(*) filter (where kind = 'outside_band') as outside_band,
                          count(distinct station) filter (where kind is not null) as stations_alerted
                   from station_forecast left join alerts using (interval_start, station) group by 1 order by 1"""
            )
        finally:
            postgres.stop(folder)
    print_table(list(days), days.itertuples(index=False))


if __name__ == "__main__":
    app()
