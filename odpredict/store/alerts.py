"""Raising alerts from stored forecasts.

Where most stations depart the same way, that is one alert for the network. A station then gets one of its own only
for what it does beyond that.
"""

from datetime import datetime

import numpy as np

from odpredict.settings.alerts import AlertSettings
from odpredict.store.database import Connection

FEWEST_STATIONS = 4  # with enough passengers to tell, for a verdict on the network
NETWORK_DEPARTURE = 1.25  # of the median station, up or down

# From `cells` (id, measure, key, value, expected), and a test of one of its rows against `level` times the expected.
RAISE = f"""
    , levels as (
        select id, measure, percentile_cont(0.5) within group (order by value / expected) as level,
               sum(value) as value, sum(expected) as expected
        from cells where expected >= 10 group by id, measure
        having count(*) >= {FEWEST_STATIONS} and abs(sum(value) - sum(expected)) > %(min_passengers)s),
    departed as (select * from levels where level not between 1 / {NETWORK_DEPARTURE} and {NETWORK_DEPARTURE})
    insert into odpredict_store.alerts (slice, issued_at, kind, measure, station, value, usual)
    (select distinct on (id) id, %(issued_at)s::timestamptz, 'network', measure, null::smallint, value, expected
     from departed d where not exists (select from odpredict_store.alerts where slice = d.id and kind = 'network')
     order by id, abs(value - expected) desc)
    union all
    select id, %(issued_at)s, %(kind)s, measure, key, value, expected
    from (select cells.*, coalesce(level, 1) as level from cells left join departed using (id, measure)) c
    where {{}}
    on conflict do nothing"""


def raise_forecast_alerts(connection: Connection, issued_at: datetime, limits: AlertSettings) -> None:
    """Replace an issue's alerts with those on its own sections and stations."""
    given = {"issued_at": issued_at, "kind": "busy_station", **limits.model_dump()}
    connection.execute("delete from odpredict_store.alerts where issued_at = %s", [issued_at])
    connection.execute(
        """insert into odpredict_store.alerts (slice, issued_at, kind, measure, station, to_station, value, usual)
           select id, issued_at, 'crowded_section', 'load_factor', from_key, to_key, load_factor, %(load_factor)s
           from odpredict_store.section_values
           where issued_at = %(issued_at)s and not outlook and load_factor > %(load_factor)s""",
        given,
    )
    cells = """with cells as (
        select id, key, m.* from odpredict_store.station_values,
             lateral (values ('entries', entries, entries_p10, usual_entries),
                             ('exits', exits, exits_p10, usual_exits)) m (measure, value, low, expected)
        where issued_at = %(issued_at)s and not outlook and published and value is not null)"""
    is_busy = """least(low, value) > greatest(level, 1) * expected * %(above_usual)s
                 and value > greatest(level, 1) * expected + %(min_passengers)s"""
    connection.execute(cells + RAISE.format(is_busy), given)


def raise_band_alerts(
    connection: Connection, issued_at: datetime, interval_start: datetime, counts: np.ndarray, limits: AlertSettings
) -> None:
    """For the counts [N, 2] that are far outside the band of their interval's last published forecast.

    A band is taken to be at least as wide as chance alone makes it: 2.56 standard deviations of a Poisson count.
    Below a wide band there is no room for that distance, so a collapse to a third of its low end counts too.
    """
    entries, exits = counts.T.tolist()
    cells = """with cells as (
        select id, key, m.* from odpredict_store.station_values
        join unnest(%(entries)s::real[], %(exits)s::real[]) with ordinality c (came, went, place) on place = key + 1,
             lateral (values ('entries', came, entries, entries_p10, entries_p90),
                             ('exits', went, exits, exits_p10, exits_p90)) m (measure, value, expected, low, high)
        where interval_start = %(interval_start)s and not outlook and is_newest and value <> 'NaN')"""
    is_outside = """abs(value - level * expected) > %(min_passengers)s and abs(value - expected) > %(min_passengers)s
        and (value < least(level, 1) * low / 3
             or greatest(value - greatest(level, 1) * high, least(level, 1) * low - value)
                > %(band_widths)s * greatest(level, 1) * greatest(high - low, 2.56 * sqrt(expected)))"""
    given = {"issued_at": issued_at, "kind": "outside_band", "interval_start": interval_start}
    connection.execute(
        cells + RAISE.format(is_outside), given | {"entries": entries, "exits": exits} | limits.model_dump()
    )
