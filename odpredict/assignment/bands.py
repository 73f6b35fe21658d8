"""The 80% band of a link's load, from the bands of the stations whose passengers it carries."""

import numpy as np

from odpredict.assignment.loads import Loads
from odpredict.domain.estimate import Estimate

CHANCE = 1.2816**2  # times a Poisson count's mean, it is the square of its band's half-width
# A station that expects next to nobody, but may get a crowd, has a relative error that says nothing of a link's load.
WIDEST = 3


def with_bands(loads: Loads, stations: Estimate, correlation: float) -> Estimate:
    """[T, tracks]. What a station's band has beyond chance is a relative error of all its passengers.

    Those errors partly cancel on a link. It takes the wider of what its boardings' entries and its alightings' exits
    give, so that the crowd on the way to a stadium is as uncertain as the one that leaves it.
    """
    assert stations.p10 is not None and stations.p90 is not None
    mean, reaches = loads.passengers, []
    for bound in (stations.p10, stations.p90):
        beyond_chance = np.sqrt(np.fmax((bound - stations.mean) ** 2 - CHANCE * stations.mean, 0))
        relative = np.minimum(np.nan_to_num(beyond_chance / (stations.mean + 1)), WIDEST)
        squares = [
            (1 - correlation) * own**2 @ shares.T**2 + correlation * (own @ shares.T) ** 2
            for own, shares in ((relative[..., 0], loads.boarded), (relative[..., 1], loads.alighting))
        ]
        reaches.append(np.sqrt(CHANCE * mean + mean**2 * np.maximum(*squares)))
    return Estimate(mean, np.maximum(mean - reaches[0], 0), mean + reaches[1])
