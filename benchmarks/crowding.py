"""How often alerts fire on the public data.

python -m benchmarks.crowding alerts hangzhou [--minutes 1] [--site DIR]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.datasets import DATA, DATASETS, ZONE
from odpredict.api import Views
from odpredict.cli.common import print_table
from odpredict.ingest import load_file
from odpredict.jobs.backfill import backfill
from odpredict.runtime import postgres
from odpredict.site import Site

app = typer.Typer()


@app.callback()
def main() -> None:
    """How often alerts fire on the public data."""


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
