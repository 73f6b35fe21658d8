"""A site's clock, with the days whose service ends at another time."""

from odpredict.domain.clock import Clock
from odpredict.settings import Settings
from odpredict.store.database import Connection


def read_clock(connection: Connection, settings: Settings) -> Clock:
    query = "select date, service_end from odpredict_store.calendar where service_end is not null"
    return Clock(settings, dict(connection.execute(query)))
