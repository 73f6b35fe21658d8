"""How much each earlier event of a venue and category says about the next: the weights of a Gaussian process."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from odpredict.models.almanac.curves import bell
from odpredict.models.almanac.logbook import HOURS, Crowd, Logbook

START_HOURS, SIZE_RATIO, SEASON_DAYS, RUN_DAYS = 1.5, 0.45, 40, 5  # how far each kind of likeness reaches


class Sources(NamedTuple):
    """Of the differences between events. Each is shared by the events that are alike in that respect."""

    kind: float | np.ndarray  # all of them
    time_of_day: float | np.ndarray
    day_type: float | np.ndarray  # at that time of day
    weekday: float | np.ndarray  # at that time of day
    attendance: float | np.ndarray
    season: float | np.ndarray
    run: float | np.ndarray  # within days, and more so with the same name: a tournament, or a second night


def correlations(book: Logbook, crowds: Sequence[Crowd], attendances: Sequence[float]) -> np.ndarray:
    """[crowds, crowds, Sources]"""

    def gaps(values: Sequence[float] | np.ndarray) -> np.ndarray:
        return np.abs(np.subtract.outer(values, values))

    days = gaps([crowd.day for crowd in crowds])
    time_of_day = bell(gaps([crowd.start % HOURS for crowd in crowds]), START_HOURS)
    names = np.array([crowd.name for crowd in crowds])
    alike = Sources(
        kind=np.ones(days.shape),
        time_of_day=time_of_day,
        day_type=time_of_day * (gaps([int(book.days.is_off(crowd.day)) for crowd in crowds]) == 0),
        weekday=time_of_day * (days % 7 == 0),
        attendance=bell(gaps(np.log(attendances)), SIZE_RATIO),
        season=np.exp(-days / SEASON_DAYS),
        run=np.exp(-days / RUN_DAYS) * (1 + (names == names[:, None])) / 2,
    )
    return np.stack(alike, axis=-1)


def weights(alike: np.ndarray, deviations: Sources, noise: np.ndarray) -> np.ndarray:
    """Of all crowds but the first, for the first. What they leave of 1 goes to the prior. `noise` is a variance."""
    covariance = alike @ np.square(np.array(deviations))
    return np.linalg.solve(covariance[1:, 1:] + np.diag(noise), covariance[0, 1:])
