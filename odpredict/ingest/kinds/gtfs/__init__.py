"""A GTFS feed as stations, links and a timetable."""

from odpredict.ingest.kinds.gtfs.feed import read_feed

__all__ = ["read_feed"]
