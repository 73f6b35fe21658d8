"""The trips that nothing can carry, for `status`."""

from typing import Any

from psycopg.rows import dict_row

from odpredict.store.database import Connection


def trips_without_route(connection: Connection) -> list[dict[str, Any]]:
    """Of the newest forecast and the newest outlook, if it has any: how many, their share, and the commonest pair."""
    query = """
        select case when outlook then 'outlook' else 'forecast' end as source, round(no_route)::integer as trips,
               no_route / trips as share, a.station_id as origin, b.station_id as destination
        from unnest(array[false, true]) kind (outlook)
        cross join lateral (
            select sum(no_route::float8) as no_route, sum(trips::float8) as trips,
                   (array_agg(no_route_keys[1] order by no_route desc))[1] as origin,
                   (array_agg(no_route_keys[2] order by no_route desc))[1] as destination
            from odpredict_store.slices s join odpredict_store.line_rows r on r.slice = s.id
            where s.outlook = kind.outlook and s.issued_at = (
                select max(issued_at) from odpredict_store.runs
                where (task = 'outlook') = kind.outlook and status <> 'failed')) sums
        join odpredict_store.stations a on a.key = origin
        join odpredict_store.stations b on b.key = destination
        where no_route > 0.5 order by outlook"""
    return connection.cursor(row_factory=dict_row).execute(query).fetchall()
