"""What closures do to a forecast: some passengers give up, and others pass other gates."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from odpredict.assignment.assignment import assignments
from odpredict.assignment.diversion import Diversion
from odpredict.domain.axes import Position
from odpredict.ensemble.reconcile import reconcile
from odpredict.features.arrays import filled, ratio
from odpredict.features.profile import day_weights
from odpredict.models.base import Prediction
from odpredict.snapshot import Snapshot

STRAY = 1e-9  # trips for each passenger of the other station, so that a station without any still has destinations


class Diverted(NamedTuple):
    at_gates: Prediction  # what is published
    journeys: np.ndarray | None  # [H, N, N] by where passengers want to go, without those who give up


def divert(snapshot: Snapshot, targets: np.ndarray, prediction: Prediction, live_excess: np.ndarray) -> Diverted:
    """Reconcile a prediction that knows nothing of closures, and apply them.

    `live_excess` [H, N, 2] is what the models have added to the usual from today's counts.
    """
    wanted = reconcile(snapshot, targets, prediction)
    places = np.flatnonzero([bool(snapshot.closures(t)) for t in targets])
    if not len(places) or wanted.stations is None:
        return Diverted(wanted, wanted.od)
    stations = wanted.stations.copy()
    od, journeys = (None if wanted.od is None else wanted.od.copy() for _ in range(2))
    for run, assignment in assignments(snapshot, targets[places]):
        diversion, shut = assignment.diversion, assignment.supply.shut
        assert diversion
        for place in places[run]:
            counts, trips = stations[place], None if od is None else od[place]
            if trips is not None:
                _open_to_diverted(diversion, counts, trips)
            shift = _shift(diversion, shut, counts, trips)
            seen = _seen_in_counts(snapshot, targets[place], shift, live_excess[place]) * ~shut[:, None]
            if seen.any():  # it would count twice
                without = np.maximum(counts - seen, 0)
                trips = None if trips is None else trips * filled(ratio(without, counts), 1).clip(max=1e3)[:, :1]
                counts, shift = without, _shift(diversion, shut, without, trips)
            stations[place] = np.maximum(counts + shift, 0) * ~shut[:, None]
            if trips is not None and od is not None and journeys is not None:
                journeys[place] = diversion.without_those_who_give_up(trips)
                od[place] = diversion.between_gates(journeys[place])
    return Diverted(replace(wanted, od=od, stations=stations), journeys)


def _open_to_diverted(diversion: Diversion, counts: np.ndarray, trips: np.ndarray) -> None:
    """A station that no trip has ever named has no forecast. If passengers are diverted to it, it has just those."""
    is_known, has_trips = ~np.isnan(counts), trips[diversion.origin, diversion.destination] > 0
    exists = is_known.any(axis=1)
    gates = np.concatenate([diversion.entry[has_trips], diversion.exit[has_trips]])
    if len(new := np.setdiff1d(gates[gates >= 0], np.flatnonzero(exists))):
        exists[new] = True
        counts[np.ix_(new, is_known.any(axis=0))] = trips[np.ix_(new, exists)] = trips[np.ix_(exists, new)] = 0


def _shift(diversion: Diversion, shut: np.ndarray, counts: np.ndarray, trips: np.ndarray | None) -> np.ndarray:
    """[N, 2] what each station gains or loses. Without OD data, only closed stations' passengers are known to move."""
    sizes, shift = np.nansum(counts, axis=1), np.zeros_like(counts)
    pairs, rides = (diversion.origin, diversion.destination), diversion.entry >= 0
    for measure, gates in enumerate((diversion.entry, diversion.exit)):
        here, there = pairs[measure], pairs[1 - measure]
        own, all_own = STRAY * sizes[there] * (here != there), STRAY * (sizes.sum() - sizes)
        if trips is not None:
            own, all_own = own + filled(trips[pairs]), all_own + np.nansum(trips, axis=1 - measure)
        leaving = filled(counts[here, measure] * ratio(own, all_own[here])) * (trips is not None or shut[here])
        arriving = np.bincount(gates[rides], (leaving * diversion.stays)[rides], len(counts))
        shift[:, measure] = arriving - np.bincount(here, leaving, len(counts))
    return shift


def _seen_in_counts(snapshot: Snapshot, t: Position, shift: np.ndarray, live_excess: np.ndarray) -> np.ndarray:
    """[N, 2] the part of a shift that the forecast has from counts taken during the same closures, today or earlier."""
    timeline, closures = snapshot.timeline, snapshot.closures(t)
    seen = filled(live_excess) * (snapshot.closures(snapshot.now - 1) == closures)
    weights, same_slot = day_weights(snapshot, int(timeline.day[t])), timeline.grid[:, timeline.slot[t]]
    if (was_closed := np.array([snapshot.closures(each) == closures for each in same_slot]) & (weights > 0)).any():
        counted = ~np.isnan(snapshot.past.counts(same_slot)) * weights[:, None, None]
        seen = seen + shift * filled(ratio(counted[was_closed].sum(axis=0), counted.sum(axis=0)))
    return seen.clip(np.minimum(shift, 0), np.maximum(shift, 0))
