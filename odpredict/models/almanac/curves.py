"""When a crowd passes the gates: a family of curves that differ in their delay and their width.

Departures are lined up on the event's end, and arrivals on its start. What is known of a crowd's timing is a
probability for each curve, so a forecast is smooth while the end is in doubt, and sharp once people start to leave.
"""

import numpy as np

from odpredict.models.almanac.logbook import ENTRIES, Crowd

DELAYS = 4 * np.sinh(np.linspace(-2.2, 2.2, 73)) / np.sinh(2.2)  # hours: 3 minutes apart on time, and 15 at the ends
STEPS = np.gradient(DELAYS)
WIDTHS = np.array([0.078, 0.155, 0.233, 0.12, 0.22, 0.42, 0.8, 1.4])  # the scale of a logistic distribution, in hours
STRAGGLERS = np.array([0.02, 0.02, 0.02, 0.25, 0.25, 0.2, 0.2, 0.2])  # for each width: who pass early or late
ABRUPT = 3  # the first widths: nobody leaves before the end, or arrives after the doors have shut
STRAGGLERS_DELAY, STRAGGLERS_WIDTH = -0.3, 0.45
SURPRISES, SURPRISES_SPREAD = 0.15, 2.0  # the share of events that are hours off their listed time
SHORT, LONG = 3, 6  # hours: people come and go throughout a long event
STEADY = 0.3
TIDY = 0.05  # at first a curve is as likely as its stragglers plus this, since few crowds have none
REACH = 5  # hours on either side
MARKS = np.linspace(-12, 12, 97)  # hours from the end or the start, at which what no curve explains is summed up


def anchor(crowd: Crowd, measure: int) -> float:
    return crowd.end if measure == ENTRIES else crowd.start


def span(crowd: Crowd, measure: int) -> tuple[float, float]:
    """From when to when the curves matter."""
    if measure == ENTRIES:
        return min(crowd.start, crowd.end - REACH), crowd.end + REACH + 1
    return crowd.start - REACH, max(crowd.end, crowd.start + REACH - 1)


def shares(crowd: Crowd, measure: int, edges: np.ndarray) -> np.ndarray:
    """[curves, cells] the share of the crowd that passes between each two `edges`."""
    times = np.clip(edges, *span(crowd, measure))
    if crowd.hours > 2 * LONG:  # a fair or a festival, through which people flow all along
        steady = np.diff(np.clip((times - crowd.start) / crowd.hours, 0, 1))
        return np.tile(steady, (len(DELAYS) * len(WIDTHS), 1))
    late = times - anchor(crowd, measure) - DELAYS[:, None, None]
    widths, share = WIDTHS[:, None], STRAGGLERS[:, None]
    stragglers = _logistic((late - STRAGGLERS_DELAY) / np.maximum(1.3 * widths, STRAGGLERS_WIDTH))
    most = _logistic(late / widths)
    abrupt = (late / widths)[:, :ABRUPT]
    most[:, :ABRUPT] = _gamma(abrupt) if measure == ENTRIES else 1 - _gamma(-abrupt)
    passed = (1 - share) * most + share * stragglers
    return np.diff(passed, axis=-1).reshape(-1, len(edges) - 1)


def prior(crowd: Crowd, measure: int) -> np.ndarray:
    """[curves] their probabilities before any such event has been seen."""

    def by_length(short: float, long: float) -> float:
        return float(np.interp(crowd.hours, [SHORT, LONG], [short, long]))

    if measure == ENTRIES:
        delay, spread, width = by_length(0.1, -0.5), by_length(0.6, 1.1), by_length(0.2, 1)
    else:
        delay, spread, width = by_length(-0.7, 0.8), by_length(0.35, 0.85), by_length(0.45, 1)
    delays = (1 - SURPRISES) * bell(DELAYS - delay, spread) / spread
    delays += SURPRISES * bell(DELAYS - delay, SURPRISES_SPREAD) / SURPRISES_SPREAD
    both = np.outer(delays * STEPS, (bell(np.log(WIDTHS / width), 0.5) + 0.01) * (STRAGGLERS + TIDY)).ravel()
    return both / both.sum()


def chance_in_timing(crowd: Crowd, measure: int) -> float:
    """A variance, which is 1 for departures that wait for a final whistle. Others keep closer to the clock."""
    return float(np.interp(crowd.hours, [SHORT + 0.5, LONG], [1, STEADY])) if measure == ENTRIES else STEADY


def by_delay(chances: np.ndarray) -> np.ndarray:
    """[..., DELAYS, WIDTHS] from [..., curves]"""
    return chances.reshape(*chances.shape[:-1], len(DELAYS), len(WIDTHS))


def blurred(chances: np.ndarray, hours: float) -> np.ndarray:
    """[..., curves] the same shapes, give or take about so many `hours`."""
    blur = STEPS[:, None] * np.exp(-np.abs(DELAYS[:, None] - DELAYS) / hours)
    return (blur / blur.sum(axis=0) @ by_delay(chances)).reshape(chances.shape)


def bell(distance: np.ndarray, spread: float) -> np.ndarray:
    return np.exp(-0.5 * np.square(distance / spread))


def _logistic(values: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(values / 2)


def _gamma(values: np.ndarray) -> np.ndarray:
    """The distribution function of shape 2, with the median and the spread of `_logistic`."""
    since_onset = np.maximum(values / 1.28 + 1.68, 0)
    return 1 - (1 + since_onset) * np.exp(-since_onset)
