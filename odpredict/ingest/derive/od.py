"""From the stored rows of od files to aggregates by the interval of entry."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from odpredict.domain.axes import Interval, Intervals
from odpredict.ingest import records
from odpredict.ingest.derive import exit_binned
from odpredict.ingest.derive.cells import cell_keys, cells_with_fractions, make_aggregate, station_sums
from odpredict.ingest.derive.periods import newest_rows
from odpredict.site import Site
from odpredict.store.database import Connection
from odpredict.store.network import read_network
from odpredict.store.records import blobs, ledger
from odpredict.store.records.aggregates import Aggregate

Trips = tuple[np.ndarray, np.ndarray]  # the keys of cells, and their trips


@dataclass
class OdRows:
    connection: Connection
    site: Site

    @cached_property
    def longest_lag(self) -> int:
        """How many intervals before its row's a trip may have begun."""
        return -(-exit_binned.LONGEST_MINUTES // self.site.clock.minutes)

    @cached_property
    def _travel(self) -> np.ndarray:
        return exit_binned.trip_minutes(read_network(self.connection), self.site.settings)

    def aggregates(self, span: Intervals) -> Iterator[list[Aggregate]]:
        minutes = self.site.clock.minutes
        waiting, filled = defaultdict[Interval, list[Trips]](list), dict[Interval, float]()

        def finished(before: Interval) -> list[Aggregate]:
            done = {interval: waiting.pop(interval) for interval in sorted(waiting) if interval < before}
            return [_aggregate(each, parts, filled.get(each, 1)) for each, parts in done.items() if each in span]

        for page in blobs.pages(self.connection, "od", Intervals(span.start, span.stop + self.longest_lag)):
            files = ledger.by_ids(self.connection, (blob.file_id for blob in page))
            for interval, group in groupby(page, lambda blob: blob.interval):
                stored = list(group)
                rows = records.read_periods(stored)
                by_exit = np.repeat([files[b.file_id].binned_by == "exit" for b in stored], [b.size for b in stored])
                counts = rows["values"][:, 0] >= 0
                counts[counts] = newest_rows(rows.compress(counts))
                if len(own := rows.compress(counts & ~by_exit)):
                    waiting[interval].append(
                        (cell_keys(*records.series_stations(own["series"]), 0), own["values"][:, 0])
                    )
                    filled[interval] = int((own["minute"] + own["minutes"]).max()) / minutes
                if len(own := rows.compress(counts & by_exit)):
                    for lags, trips in exit_binned.by_entry(own, interval, minutes, self._travel):
                        keys = cell_keys(*records.series_stations(own["series"]), lags)
                        for lag, places in records.groups(lags[trips > 0], np.flatnonzero(trips > 0)):
                            waiting[interval - lag].append((keys[places], trips[places]))
            yield finished(page[-1].interval + 1 - self.longest_lag)
        yield finished(span.stop)


def _aggregate(interval: Interval, parts: list[Trips], filled: float) -> Aggregate:
    keys, trips = (np.concatenate(each) for each in zip(*parts, strict=True))
    return make_aggregate(interval, station_sums(keys >> 32, 0, trips), cells_with_fractions(keys, trips), filled)
