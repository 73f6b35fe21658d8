"""Raising alerts from stored forecasts."""

from datetime import datetime

import numpy as np

from odpredict.settings.alerts import AlertSettings
from odpredict.store.database import Connection

INSERT = "insert into odpredict_store.alerts (slice, issued_at, kind, measure, station, to_station, value, usual)"


def raise_forecast_alerts(connection: Connection, issued_at: datetime, limits: AlertSettings) -> None:
    """Replace an issue's alerts with those on its own sections and stations."""
    connection.execute("delete from odpredict_store.alerts where issued_at = %s", [issued_at])
    connection.execute(
        f"""{INSERT}
            select id, issued_at, 'crowded_section', 'load_factor', from_key, to_key, load_factor, %(load_factor)s
            from odpredict_store.section_values
            where issued_at = %(issued_at)s and not outlook and load_factor > %(load_factor)s
            union all
            select id, issued_at, 'busy_station', measure, key, null, value, usual
            from odpredict_store.station_values,
                 lateral (values ('entries', entries, entries_p10, usual_entries),
                                 ('exits', exits, exits_p10, usual_exits)) m (measure, value, low, usual)
            where issued_at = %(issued_at)s and not outlook and published
              and least(low, value) > usual * %(above_usual)s and value > usual + %(min_passengers)s""",
        {"issued_at": issued_at, **limits.model_dump()},
    )


def raise_band_alerts(
    connection: Connection, issued_at: datetime, interval_start: datetime, counts: np.ndarray, limits: AlertSettings
) -> None:
    """For the counts [N, 2] that are far outside the band of their interval's last published forecast.

    A band is taken to be at least as wide as chance alone makes it: 2.56 standard deviations of a Poisson count.
    Below a wide band there is no room for that distance, so a collapse to a third of its low end counts too.
    """
    entries, exits = counts.T.tolist()
    connection.execute(
        f"""{INSERT}
            select id, %(issued_at)s, 'outside_band', measure, key, null, counted, expected
            from odpredict_store.station_values
            join unnest(%(entries)s::real[], %(exits)s::real[]) with ordinality c (came, went, place)
                on place = key + 1,
                 lateral (values ('entries', came, entries, entries_p10, entries_p90),
                                 ('exits', went, exits, exits_p10, exits_p90)) m (measure, counted, expected, low, high)
            where interval_start = %(interval_start)s and not outlook and is_newest and counted <> 'NaN'
              and abs(counted - expected) > %(min_passengers)s
              and (counted < low / 3 or greatest(counted - high, low - counted)
                  > %(band_widths)s * greatest(high - low, 2.56 * sqrt(expected)))
            on conflict do nothing""",
        {"issued_at": issued_at, "interval_start": interval_start, "entries": entries, "exits": exits}
        | limits.model_dump(),
    )
