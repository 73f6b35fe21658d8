"""Recent accuracy."""

from datetime import date

from odpredict.store.database import Connection, dict_rows
from odpredict.store.page.issue import Row


def recent_scores(connection: Connection, until: date, days: int) -> list[Row]:
    """Of the last scored days. A day that was issued both live and by backfill shows its larger part."""
    query = """with scores as (
                   select *, mode = 'outlook' as outlook from odpredict.forecast_accuracy
                   where service_date <= %s and rmse is not null),
               shown as (
                   select distinct on (service_date) service_date, mode from scores where not outlook
                   order by service_date desc, cells desc, mode desc limit %s)
               select service_date as day, outlook, target, model, horizon, published, cells, rmse, mae, wmape, coverage
               from scores where (service_date, mode) in (table shown)
                              or outlook and service_date >= (select min(service_date) from shown)
               order by 1, 2, 3, 4, 5"""
    return dict_rows(connection, query, [until, days])
