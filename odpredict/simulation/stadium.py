"""A stadium beside one station: its fixtures, and the trips of their crowds."""

from calendar import SATURDAY, THURSDAY, TUESDAY
from datetime import date, datetime, time
from typing import NamedTuple

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.simulation.city import City
from odpredict.simulation.demand import OUTING, Trips, travel

FIXTURE_STREAM, CROWD_STREAM = 4, 5
FIRST_CARD = 2**30  # beyond those of everyday passengers
ATTENDANCE = (0.06, 0.2)  # the least and the most, as shares of a workday's trips


class Kind(NamedTuple):
    category: str
    start: time
    minutes: int
    by_metro: float  # the share of the crowd


WEEK = {
    TUESDAY: Kind("football", time(19), 110, 0.45),
    THURSDAY: Kind("concert", time(18, 30), 150, 0.6),
    SATURDAY: Kind("football", time(15), 110, 0.45),
}


class Fixture(NamedTuple):
    """As announced. Times are seconds since 1970."""

    kind: Kind
    start: int
    end: int
    attendance: int


class Stadium:
    def __init__(self, city: City, clock: Clock, trips_per_day: int, seed: int) -> None:
        self._city, self._clock, self._trips_per_day, self._seed = city, clock, trips_per_day, seed
        self.station = int(np.argsort(np.abs(city.points))[2 * len(city.points) // 3])  # in the suburbs
        # Its crowds come from all over town, unlike the station's everyday passengers.
        homes = city.shares[OUTING].sum(axis=1) * (np.arange(len(city.points)) != self.station)
        self._homes = homes / homes.sum()

    def kind_on(self, day: date) -> Kind | None:
        return WEEK.get(day.weekday())

    def fixture(self, day: date) -> Fixture | None:
        if not (kind := self.kind_on(day)):
            return None
        share = np.random.default_rng([self._seed, FIXTURE_STREAM, day.toordinal()]).uniform(*ATTENDANCE)
        start = int(self._clock.local(datetime.combine(day, kind.start)).timestamp())
        return Fixture(kind, start, start + 60 * kind.minutes, int(round(share * self._trips_per_day, -1)))

    def trips(self, day: date) -> list[Trips]:
        """There and back. More or fewer come than the attendance suggests, and the end may be late."""
        if not (fixture := self.fixture(day)):
            return []
        rng = np.random.default_rng([self._seed, CROWD_STREAM, day.toordinal()])
        size = rng.poisson(fixture.attendance * fixture.kind.by_metro * rng.lognormal(0, 0.1))
        card = FIRST_CARD + np.arange(size, dtype=np.int32) * 2 + day.toordinal() % 2
        home, venue = rng.choice(len(self._homes), size, p=self._homes), np.full(size, self.station)
        arrives = fixture.start - 1200 * rng.standard_gamma(2.2, size)
        sets_out = arrives - 60 * self._city.ride_minutes[0, home, self.station] - 270
        leaves = fixture.end + rng.exponential(240) + 480 * rng.standard_gamma(2, size)
        return [
            travel(self._city, card, home, venue, sets_out.astype(np.int64), rng),
            travel(self._city, card, venue, home, leaves.astype(np.int64), rng),
        ]
