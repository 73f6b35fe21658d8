"""The three ways to count time. Each is a plain `int` when the code runs, and a type of its own to mypy.

One of them plus a number of steps is of the same type, and the distance between two is a number of steps.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self, overload

if TYPE_CHECKING:

    class _Point(int):
        def __add__(self, steps: int, /) -> Self: ...
        @overload
        def __sub__(self, other: Self, /) -> int: ...  # type: ignore[overload-overlap]
        @overload
        def __sub__(self, steps: int, /) -> Self: ...
        def __sub__(self, other: int, /) -> int: ...

    class Interval(_Point):
        """An interval's number on an unbroken count from 1970, whatever the wall clock does."""

    class Position(_Point):
        """An index into the arrays of one history's timeline, written `t`."""

    class Slot(_Point):
        """A time of day, in intervals from the turn of the day by the wall clock."""

    class Intervals:
        """Consecutive intervals: a `range`."""

        start: Interval
        stop: Interval

        def __init__(self, start: Interval, stop: Interval) -> None: ...
        def __len__(self) -> int: ...
        def __iter__(self) -> Iterator[Interval]: ...
        def __reversed__(self) -> Iterator[Interval]: ...
        def __contains__(self, interval: object) -> bool: ...
        def __getitem__(self, index: int) -> Interval: ...

else:
    Interval = Position = Slot = int
    Intervals = range
