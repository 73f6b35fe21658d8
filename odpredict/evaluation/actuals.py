"""What is scored: the OD matrix, and the entries and exits of stations."""

from collections.abc import Iterator

import numpy as np

from odpredict.domain.axes import Position
from odpredict.domain.estimate import Estimate
from odpredict.evaluation.metrics import row_sums
from odpredict.snapshot import Snapshot


class Actuals:
    """One interval's actuals."""

    def __init__(self, snapshot: Snapshot, t: Position) -> None:
        actuals = snapshot.actuals
        self.stations = actuals.counts(t)
        self.od = actuals.od(t) if actuals.od_usable(t).any() else None

    def compare(self, kind: str, values: Estimate) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each target of an `od` or `stations` forecast, and its error sums by station or origin."""
        if kind == "od" and self.od is not None:
            yield "od", row_sums(values.mean, self.od, values.p10, values.p90)
        for measure, target in enumerate(("entries", "exits") if kind == "stations" else ()):
            bands = (None if band is None else band[:, measure] for band in (values.p10, values.p90))
            yield target, row_sums(values.mean[:, measure], self.stations[:, measure], *bands)
