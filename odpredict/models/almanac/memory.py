"""What a version keeps of old crowds and holidays, for forecasts that read only the last weeks."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from odpredict.domain.network import Network
from odpredict.models.almanac import crowds, holidays
from odpredict.models.almanac.crowds import Seen
from odpredict.models.almanac.expectation import MOST_ALIKE
from odpredict.models.almanac.logbook import ENTRIES, EXITS, HOURS, Crowd, Logbook

MOST_CROWDS, MOST_SPECIAL_DAYS = 4000, 48
UNSETTLED_DAYS = 21  # the first days that a forecast reads have too few before them to say what was usual


@dataclass(frozen=True, eq=False)
class Memory:
    """Stations are places in `station_ids`."""

    station_ids: list[str] = field(default_factory=list)
    crowds: list[tuple[Crowd, int, Seen]] = field(default_factory=list)  # with the measure
    special_days: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def token(self) -> Hashable:
        """Tells memories apart in the cache."""
        return self if self.station_ids else "empty"

    @classmethod
    def of(cls, book: Logbook, network: Network) -> Self:
        kept, of_a_kind = list[tuple[Crowd, int, Seen]](), Counter[tuple[int, str]]()
        for crowd in [crowd for crowd in reversed(book.crowds) if book.has(crowd.day)]:
            of_a_kind[kind := (crowd.station, crowd.category)] += 1
            if of_a_kind[kind] <= MOST_ALIKE and len(kept) < MOST_CROWDS:
                lessons = ((measure, crowds.seen(book, crowd, measure)) for measure in (ENTRIES, EXITS))
                kept += [(crowd, measure, seen) for measure, seen in lessons if not np.isnan(seen.share)]
        days = holidays.special_days(book)[:MOST_SPECIAL_DAYS]
        return cls(network.ids, kept, {day: holidays.departure(book, day) for day in days})

    def recalled(self, book: Logbook, network: Network) -> tuple[list[Crowd], dict[Hashable, Any]]:
        """The crowds before the logbook's days, and what the logbook is to take from here and not work out."""
        if not len(book.dates):
            return [], {}
        keys = {place: network.keys[name] for place, name in enumerate(self.station_ids) if name in network.keys}
        first, listed, older = book.dates[0], set(book.crowds), set()
        lessons: dict[Hashable, Any] = {}
        for crowd, measure, seen in self.crowds:
            if crowd.station in keys and crowd.day < first + UNSETTLED_DAYS:
                crowd = crowd._replace(station=keys[crowd.station])
                spill = {keys[station]: evidence for station, evidence in seen.spill.items() if station in keys}
                lessons[crowd, measure] = seen._replace(spill=spill)
                if crowd.end < HOURS * first and crowd not in listed:
                    older.add(crowd)
        for day, (by_hour, by_station) in self.special_days.items():
            if day < first + UNSETTLED_DAYS:
                now = np.zeros(book.shape, np.float32)
                now[:, list(keys.values())] = by_station[:, list(keys)]
                lessons[day] = by_hour, now
        return sorted(older), lessons

    def save(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        arrays = {name: np.array([getattr(seen, name) for *_, seen in self.crowds]) for name in ("timing", "rest")}
        for day, (by_hour, by_station) in self.special_days.items():
            arrays |= {f"network {day}": by_hour, f"stations {day}": by_station}
        lessons = [
            [crowd, measure, seen.share, seen.variance, list(seen.spill.items())]
            for crowd, measure, seen in self.crowds
        ]
        config = {"stations": self.station_ids, "crowds": lessons, "special_days": list(self.special_days)}
        return {name: values.astype(np.float32) for name, values in arrays.items()}, config

    @classmethod
    def load(cls, arrays: dict[str, np.ndarray], config: dict[str, Any]) -> Self:
        lessons = [
            (Crowd(*crowd), measure, Seen(share, variance, arrays["timing"][place], arrays["rest"][place], dict(spill)))
            for place, (crowd, measure, share, variance, spill) in enumerate(config["crowds"])
        ]
        days = {day: (arrays[f"network {day}"], arrays[f"stations {day}"]) for day in config["special_days"]}
        return cls(config["stations"], lessons, days)
