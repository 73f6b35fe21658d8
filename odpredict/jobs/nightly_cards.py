"""Which night's records are due, and whether they are in."""

from datetime import date, datetime

from odpredict.domain.axes import Interval
from odpredict.domain.clock import DAY, Clock
from odpredict.site import Site
from odpredict.store.health import covers_day


def known_from(clock: Clock, day: date) -> Interval:
    """The first issue that sees a day's nightly records."""
    return clock.known_from(clock.service(day).stop - 1, None)


def day_due(clock: Clock, moment: datetime) -> date:
    """The newest service day whose nightly records should be there at `moment`."""
    day = clock.day(clock.interval(moment))
    while known_from(clock, day) > clock.next_boundary(moment):
        day -= DAY
    return day


def has_arrived(site: Site, day: date) -> bool:
    with site.database.connection() as connection:
        return covers_day(connection, site.clock, day)
