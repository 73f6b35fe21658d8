"""The entry taps that had no exit yet at the start of an interval. They spare a live file from pairing hours again."""

from odpredict.domain.axes import Interval, Intervals
from odpredict.store.database import Connection


def newest(connection: Connection, within: Intervals, max_trip_minutes: int) -> tuple[Interval, bytes] | None:
    query = """select interval_number, data from odpredict_store.travellers
               where interval_number >= %s and interval_number < %s and max_trip_minutes = %s order by 1 desc limit 1"""
    return connection.execute(query, [within.start, within.stop, max_trip_minutes], binary=True).fetchone()


def forget(connection: Connection, after: int = 0, before: int = 2**31 - 1) -> None:
    query = "delete from odpredict_store.travellers where interval_number > %s and interval_number < %s"
    connection.execute(query, [after, before])


def save(connection: Connection, interval: Interval, max_trip_minutes: int, data: bytes) -> None:
    """The two before it stay, for a live file that brings some late taps."""
    kept = "select interval_number from odpredict_store.travellers where interval_number < %s order by 1 desc limit 2"
    query = f"delete from odpredict_store.travellers where interval_number <> all (array({kept}))"
    connection.execute(query, [interval])
    connection.execute("insert into odpredict_store.travellers values (%s, %s, %b)", [interval, max_trip_minutes, data])
