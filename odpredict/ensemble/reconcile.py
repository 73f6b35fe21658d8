"""Making a prediction agree with the network and with itself."""

import numpy as np

from odpredict.features.arrays import filled, ratio
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

SHARE_DAYS = 7
MOST_SHARE_CELLS = 1e7  # pairs times intervals


def within_network(snapshot: Snapshot, targets: np.ndarray, prediction: Prediction) -> Prediction:
    """No forecast for a station that does not exist then, and zero for one that is closed."""
    return _times(prediction, np.where(snapshot.exists(targets), ~snapshot.closed(targets), np.nan))


def _times(prediction: Prediction, factor: np.ndarray) -> Prediction:
    factor = factor.astype(np.float32)
    if (factor == 1).all():
        return prediction
    return Prediction(
        None if prediction.od is None else prediction.od * factor[:, :, None] * factor[:, None, :],
        None if prediction.stations is None else prediction.stations * factor[..., None],
    )


def reconcile(snapshot: Snapshot, targets: np.ndarray, prediction: Prediction) -> Prediction:
    """Each origin's trips sum to its entries, less the site's share of entries that pair with no exit.

    Closures are not applied yet, as those whom they divert have to be counted first.
    """
    exists = snapshot.exists(targets)
    prediction = _times(prediction, np.where(exists, 1, np.nan))
    if prediction.od is None or prediction.stations is None:
        return prediction
    od, wanted = prediction.od.copy(), prediction.stations[..., 0] * np.float32(paired_share(snapshot))
    # Entries at a time at which the station never had trips head for the other stations by their size.
    horizon, origin = np.nonzero((np.nansum(od, axis=2) == 0) & (wanted > 0))
    od[horizon, origin] += ((np.nansum(prediction.stations, axis=2) + 0.01) * exists)[horizon]
    od[horizon, origin, origin] = 0
    totals = np.nansum(od, axis=2)
    od *= filled(ratio(wanted, np.where(totals > 0, totals, np.nan)), 1)[..., None]
    return Prediction(od, prediction.stations)


def entries_by_rows(snapshot: Snapshot, targets: np.ndarray, od: np.ndarray) -> Prediction:
    """The entries that a forecast of trips implies. Rows are scaled to the blend's entries, so they get a say."""
    trips = within_network(snapshot, targets, Prediction(od)).od
    assert trips is not None
    entries = np.where(np.isnan(trips).all(axis=2), np.nan, np.nansum(trips, axis=2) / paired_share(snapshot))
    return Prediction(stations=np.stack([entries, np.full_like(entries, np.nan)], axis=-1))


def paired_share(snapshot: Snapshot) -> float:
    """Trips over entries, in the newest days that have both. A large network is measured on a sample of intervals."""
    past = snapshot.past

    def compute() -> float:
        timeline = past.timeline
        t = np.flatnonzero(past.has_od & timeline.in_service)
        t = t[np.isin(timeline.day[t], np.unique(timeline.day[t])[-SHARE_DAYS:])]
        entries = past.counts(t)[..., 0]
        # A masked station hides trips to it, but not their entries.
        whole = (past.od_usable(t) == past.exists(t)).all(axis=1)
        t, entries = (t[whole], entries[whole]) if whole.any() else (t, entries)
        sample = np.random.default_rng(0).permutation(len(t))[: max(int(MOST_SHARE_CELLS / len(past.network) ** 2), 24)]
        trips = sum(int(cells["trips"].sum()) for cells in past.cells(t[sample]))
        counted = float(np.nansum(entries[sample] * past.od_usable(t[sample]), dtype=float))
        return trips / counted if trips and counted else 1.0

    return past.cached("paired share", compute)
