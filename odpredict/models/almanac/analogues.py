"""What followed on the earlier days that began like today: ridge regressions of later hours on the last ones."""

import numpy as np

from odpredict.features.arrays import filled
from odpredict.features.day_so_far import Analogues, network_cushion
from odpredict.models.almanac.level import against_usual
from odpredict.models.almanac.logbook import Logbook
from odpredict.models.almanac.usual import usual_day

DAYS, FEWEST_DAYS, DAILY_DECAY, OTHER_TYPE = 56, 4, 0.98, 0.2
NETWORK_HOURS, STATION_HOURS, FADING = 6, 3, 0.65
NETWORK_RIDGE, STATION_RIDGE, NEVER_SEEN = 0.6, 16, 0.3


def analogues(book: Logbook, day: int, as_of: int, excess: np.ndarray, now: float, hours: np.ndarray) -> Analogues:
    """For the day's `hours`, from its `excess` [hours back, N, 2] up to `now`, in hours since the day's turn."""
    days, back = book.before(as_of, DAYS), min(len(excess), NETWORK_HOURS, int(now))
    if len(days) < FEWEST_DAYS or not back:
        return Analogues(*np.zeros((2, len(hours), *book.shape[1:]), np.float32))
    earlier = book.cached(("analogues", as_of), lambda: against_usual(book, days, as_of)[0].swapaxes(0, 1).copy())
    usual = filled(usual_day(book, book.days.like(day), as_of))
    types = np.array([book.days.is_off(other) for other in days]) == book.days.is_off(day)
    weights = (np.where(types, 1, OTHER_TYPE) * DAILY_DECAY ** np.arange(len(days))[::-1]).astype(np.float32)
    before, usual_before = (_hours_before(values, now, back) for values in (earlier, usual))
    fading = (FADING ** np.arange(back, dtype=np.float32))[:, None, None]
    before, today = before * fading[:, None], excess[:back] * fading
    unit = (usual_before + 30) ** -0.25  # busy stations count for more, but not for all
    distinct, places = np.unique(hours, return_inverse=True)
    after = earlier[distinct]
    mixes = (
        np.tile(_for_network(before * unit[:, None], today * unit, weights), (today.shape[1], 1)),
        _for_stations(before[:STATION_HOURS], today[:STATION_HOURS], weights),
    )
    # The network's level is left to other terms, which follow it even on a day that is like none before.
    departures = before.sum(axis=0)
    size = (usual_before * fading).sum(axis=(0, 1)) + network_cushion(usual[hours])
    levels = (np.einsum("nd,dnm->m", mix, departures) / size for mix in mixes)
    return Analogues(
        *(
            np.einsum("nd,hdnm->hnm", mix, after)[places] - level * usual[hours]
            for mix, level in zip(mixes, levels, strict=True)
        )
    )


def _hours_before(by_hour: np.ndarray, now: float, hours: int) -> np.ndarray:
    """The newest first. An hour that ends within one of the clock's takes a part of each of the two."""
    whole, part = int(now) - 1 - np.arange(hours), np.float32(now % 1)
    return (1 - part) * by_hour[whole] + part * by_hour[whole + 1] if part else by_hour[whole]


def _for_network(before: np.ndarray, today: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[days] all stations' last hours choose one mix of the days."""
    rows = before.swapaxes(0, 1).reshape(len(weights), -1)
    products = (rows @ rows.T).astype(float)
    ridge = NETWORK_RIDGE * np.median(products.diagonal()) + 1
    return np.linalg.solve(products + np.diag(ridge / weights), rows @ today.ravel()).astype(np.float32)


def _for_stations(before: np.ndarray, today: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[N, days] each station has a mix of its own. One whose day is like none before gets next to nothing."""
    stations = today.shape[1]
    rows = before.transpose(2, 1, 0, 3).reshape(stations, len(weights), -1)
    own, weighted = today.swapaxes(0, 1).reshape(stations, -1), rows * weights[:, None]
    ridge = STATION_RIDGE * np.median(np.square(rows).mean(axis=2), axis=1) + NEVER_SEEN * np.square(own).sum(axis=1)
    products = (weighted.swapaxes(1, 2) @ rows).astype(float) + (ridge[:, None, None] + 10) * np.eye(own.shape[1])
    return (weighted @ np.linalg.solve(products, own[..., None]).astype(np.float32))[..., 0]
