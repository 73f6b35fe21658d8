"""Ways to spoil a `Metro`'s counts, each with the day, an hour and a station."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from odpredict.domain.verdicts import Reason

ALL = slice(None)


def spoil_cell(value):
    def spoil(metro, day, hour, station):
        metro.counts[metro.at(day, hour), station, 0] = value

    return spoil


def accumulate(metro, day, _, station):
    metro.counts[metro.days(day), station] = metro.counts[metro.days(day), station].cumsum(axis=0)


def read_registers(metro, day, hour, station):
    accumulate(metro, day, hour, station)
    metro.counts[metro.days(day), station] += 40_000


def double(metro, day, _, station):
    metro.counts[metro.days(day), station] *= 2


def double_exits(metro, day, _, station):
    metro.counts[metro.days(day), station, 1] *= 2


def stamp_in_utc(metro, day, *_):
    counts = metro.counts[metro.days(day)]
    counts[:] = np.roll(counts, -16, axis=0)  # eight hours


def stick(metro, day, _, station):
    metro.counts[metro.hours(day, 8, 23), station] = metro.counts[metro.at(day, 8), station]


def swap(metro, day, *_):
    metro.counts[metro.days(day)] = metro.counts[metro.days(day), :, ::-1].copy()


def everywhere(spoil):
    return lambda metro, day, hour, _: spoil(metro, day, hour, ALL)


class Fault(NamedTuple):
    spoil: Callable
    reason: Reason
    word: str  # in the degraded run's reason


FAULTS = {
    "999999": Fault(spoil_cell(999_999), Reason.IMPOSSIBLE, "impossibly"),
    "a spike": Fault(spoil_cell(120_000), Reason.SPIKE, "spike"),
    "one cumulative station": Fault(accumulate, Reason.CUMULATIVE, "cumulative"),
    "a cumulative day": Fault(everywhere(accumulate), Reason.CUMULATIVE, "cumulative"),
    "one register": Fault(read_registers, Reason.CUMULATIVE, "cumulative"),
    "a day of registers": Fault(everywhere(read_registers), Reason.CUMULATIVE, "cumulative"),
    "one doubled station": Fault(double, Reason.DOUBLED, "doubled"),
    "one station's doubled exits": Fault(double_exits, Reason.DOUBLED, "doubled"),
    "a doubled day": Fault(everywhere(double), Reason.DOUBLED, "doubled"),
    "a day in UTC": Fault(stamp_in_utc, Reason.TIME_SHIFTED, "UTC"),
    "a stuck counter": Fault(stick, Reason.STUCK, "stuck"),
    "swapped columns": Fault(swap, Reason.SWAPPED, "swapped"),
}
