"""Training examples: the issues as they were and augmented, and what to keep of each."""

from collections.abc import Iterator

import numpy as np

from odpredict.features.augmentation import days_left_out, with_augmentations
from odpredict.features.pair_window import PairWindow, TripsToday, UsualTrips
from odpredict.features.pairs import todays_trip_features, usual_trip_features
from odpredict.features.stations import station_features
from odpredict.features.today import Today
from odpredict.models.residual.inputs import Example, Inputs
from odpredict.snapshot import Snapshot

IMPORTANCE = 0.8  # busy pairs make most of the error, so they are drawn more often and weighted less


def training_views(
    snapshot: Snapshot, inputs: Inputs, t: np.ndarray, random: np.random.Generator, *, turn: int, in_order: bool
) -> Iterator[Today]:
    """Day by day, as a day's issues share their reference. The days are shuffled, in case time runs out."""
    day, neighbourhood = snapshot.timeline.day[t], inputs.place(snapshot).neighbourhood
    for chosen in random.permutation(np.unique(day)):
        left_out = days_left_out(snapshot, chosen, turn, random)
        for position in np.sort(t[day == chosen]) if in_order else random.permutation(t[day == chosen]):
            for issue, augmentation in with_augmentations(snapshot.training_view(position, left_out), random):
                yield Today(issue, neighbourhood, inputs.horizons, augmentation)


def station_example(known: Snapshot, inputs: Inputs, today: Today) -> Example:
    issue, example = today.snapshot, inputs.of_stations(today)
    actual = known.training_targets.past.counts(_scored(issue)) * today.augmentation.on_counts(issue.targets, issue.now)
    return example | {"actual": actual.swapaxes(0, 1) + 0 * example["usual"]}


def pair_example(known: Snapshot, inputs: Inputs, size: int, random: np.random.Generator, today: Today) -> Example:
    """`size` pairs in random order, and weights that undo the bias of their choice."""
    issue, window, scales = today.snapshot, PairWindow(today), inputs.features
    chance = (np.nan_to_num(window.usual).mean(axis=0) + 0.3) ** IMPORTANCE
    edges = np.cumsum(chance, dtype=float)
    pairs = random.permutation(np.searchsorted(edges, (np.arange(size) + random.random()) / size * edges[-1]))
    # With live cards the newest intervals lack their longer trips, so only complete days teach.
    actual = known.training_targets.past.od(_scored(issue)).reshape(inputs.horizons, -1)
    usual = UsualTrips(window, pairs, inputs.horizons)
    return {
        "features": station_features(today, scales.stations),
        "ahead": usual_trip_features(usual, scales.usual_trips).astype(np.float16, order="C"),
        "now": todays_trip_features(TripsToday(window, pairs), scales.trips_today).astype(np.float16, order="C"),
        "usual": usual.base,
        "pairs": pairs.astype(np.int32),
        "weights": chance.mean() / chance[pairs],
        "actual": (actual * today.augmentation.on_trips(issue.targets, issue.now))[:, pairs] + 0 * usual.base,
    }


def _scored(issue: Snapshot) -> np.ndarray:
    return np.where(issue.timeline.in_service.take(issue.targets, mode="clip"), issue.targets, -1)
