"""What was known at a time, as arrays. NaN is missing; zero is a count of zero.

Axes keep one order everywhere: time, then origin or station, then destination or measure (entries, exits).
A time is a position on the history's `Timeline`, written `t`.
"""

from odpredict.snapshot.feeds import CELL, Cells, Feed, Gap, Record
from odpredict.snapshot.history import History
from odpredict.snapshot.timeline import Timeline
from odpredict.snapshot.view import Snapshot
from odpredict.snapshot.weather import FACTORS, Weather

__all__ = ["CELL", "FACTORS", "Cells", "Feed", "Gap", "History", "Record", "Snapshot", "Timeline", "Weather"]
