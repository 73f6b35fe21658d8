"""Which of the two like hours of a clock change a tap or a trip is in, where its time has no offset."""

import numpy as np

from odpredict.domain.clock import Clock
from odpredict.ingest.parse.moments import Instants
from odpredict.ingest.parse.times import NONE, QUARTER

JITTER = 300  # seconds by which rows in the order of time may step back, as gates report late
MOST_STEPS_BACK = 0.1  # as a share of the rows, in a file that is by time, or by gate and then by time


class RepeatedHour:
    """Follows the rows of one file."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._has_begun = self._is_second = False
        self._last = NONE  # the row before, if it was in such an hour

    def place(self, start: Instants, is_read: np.ndarray) -> Instants:
        """`start` has them all in the first hour. In a file by time, the second begins where the times jump back."""
        is_first_batch, self._has_begun = not self._has_begun, True
        if not (start.repeat > 0).any() or not (is_read & (start.repeat > 0)).any():
            self._last, self._is_second = NONE, False
            return start
        seconds, repeat = start.seconds[is_read], start.repeat[is_read].clip(0)
        is_twice = repeat > 0
        before = np.append(self._last, np.where(is_twice, seconds, NONE)[:-1])
        back = np.where(is_twice, before - seconds, NONE)
        is_in_order = (np.diff(seconds) < -JITTER).sum() <= max(MOST_STEPS_BACK * len(seconds), 1)
        jumps = np.cumsum((back > repeat / 2) & is_in_order)
        if is_first_batch and not jumps[-1]:
            self._is_second = self._begins_in_second(seconds, repeat)
        # A row of another time ends a run, and the next gate's begins in the first hour again.
        jumps += self._is_second
        is_second = (jumps - np.maximum.accumulate(np.where(is_twice, 0, jumps))) % 2 == 1
        self._last, self._is_second = int(seconds[-1]) if is_twice[-1] else NONE, bool(is_second[-1])
        placed = start.seconds.copy()
        placed[is_read] += repeat * is_second
        return start._replace(seconds=placed)

    def _begins_in_second(self, seconds: np.ndarray, repeat: np.ndarray) -> bool:
        """A short file that begins in that hour: it runs on past it, or it is a live one and the second is now."""
        is_twice, length = repeat > 0, int(repeat.max())
        latest, others = int(seconds[is_twice].max()) + length, seconds[~is_twice]
        if not is_twice[: is_twice.sum()].all():
            return False
        if len(others):
            return bool(0 < others.min() - latest < QUARTER)
        return -JITTER < self._clock.now().timestamp() - latest < length / 2
