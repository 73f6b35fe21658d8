"""How often alerts fire on the public data, with the default alert settings, on the validation and test days.

python -m benchmarks.crowding hangzhou [--minutes 1]
"""

import typer

from benchmarks.datasets import DATA, DATASETS
from benchmarks.sites import load_folder, temporary_site
from odpredict.api import Views
from odpredict.cli.common import print_table
from odpredict.jobs.backfill import backfill

ALERTS_BY_DAY = """
    select interval_start::date as day, to_char(min(interval_start), 'Dy') as weekday,
           count(distinct (interval_start, station)) as station_intervals,
           count(*) filter (where kind = 'busy_station') as busy_station,
           count(*) filter (where kind = 'outside_band') as outside_band,
           count(distinct station) filter (where kind is not null) as stations_alerted
    from station_forecast left join alerts using (interval_start, station) group by 1 order by 1"""


def main(name: str, minutes: float = 1) -> None:
    dataset = DATASETS[name]
    with temporary_site(dataset.sections(models=["residual"], max_minutes=minutes)) as site:
        load_folder(site, DATA / dataset.folder)
        backfill(site, site.clock.span(dataset.validation[0], dataset.test[1]))
        days = Views(site).query(ALERTS_BY_DAY)
    print_table(list(days), days.itertuples(index=False))


if __name__ == "__main__":
    typer.run(main)
