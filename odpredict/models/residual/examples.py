"""Training examples: which issues to rehearse, and what to keep of each."""

from collections.abc import Iterable, Iterator

import numpy as np

from odpredict.features.augmentation import Augmentation, days_left_out, with_augmentations
from odpredict.models.residual.day_inputs import day_inputs
from odpredict.models.residual.layout import Layout
from odpredict.models.residual.pair_inputs import PairWindow
from odpredict.models.residual.station_inputs import Today, station_inputs
from odpredict.snapshot import Snapshot

IMPORTANCE = 0.8  # busy pairs make most of the error, so they are drawn more often and weighted less

Example = dict[str, np.ndarray]
Rehearsal = tuple[Snapshot, Augmentation]


def rehearsals(
    snapshot: Snapshot, t: np.ndarray, random: np.random.Generator, *, turn: int, in_order: bool
) -> Iterator[Rehearsal]:
    """Day by day, as a day's issues share their reference. The days are shuffled, in case time runs out."""
    day = snapshot.timeline.day[t]
    for chosen in random.permutation(np.unique(day)):
        left_out = days_left_out(snapshot, chosen, turn, random)
        for position in np.sort(t[day == chosen]) if in_order else random.permutation(t[day == chosen]):
            yield from with_augmentations(snapshot.training_view(position, left_out), random)


def station_examples(known: Snapshot, issues: Iterable[Rehearsal], layout: Layout) -> Iterator[Example]:
    for issue, augmentation in issues:
        horizons, today = len(issue.targets), Today.of(issue, augmentation)
        example = station_inputs(issue, today, layout, horizons) | day_inputs(issue, today, horizons)
        actual = known.training_targets.past.counts(_scored(issue)) * augmentation.on_counts(issue.targets, issue.now)
        yield example | {"actual": actual.swapaxes(0, 1) + 0 * example["usual"]}


def pair_examples(
    known: Snapshot, issues: Iterable[Rehearsal], layout: Layout, size: int, random: np.random.Generator
) -> Iterator[Example]:
    """Each with `size` pairs in random order, and weights that undo the bias of their choice."""
    for issue, augmentation in issues:
        horizons, today = len(issue.targets), Today.of(issue, augmentation)
        window = PairWindow(issue, today, layout, horizons)
        chance = (np.nan_to_num(window.usual).mean(axis=0) + 0.3) ** IMPORTANCE
        edges = np.cumsum(chance, dtype=float)
        pairs = random.permutation(np.searchsorted(edges, (np.arange(size) + random.random()) / size * edges[-1]))
        # With live cards the newest intervals lack their longer trips, so only complete days teach.
        actual = known.training_targets.past.od(_scored(issue)).reshape(horizons, -1)
        ahead = window.ahead(pairs)
        yield {
            "features": station_inputs(issue, today, layout, horizons)["features"],
            "ahead": ahead[..., 1:].astype(np.float16),
            "now": window.now(pairs).astype(np.float16),
            "usual": ahead[..., 0].copy(),
            "pairs": pairs.astype(np.int32),
            "weights": chance.mean() / chance[pairs],
            "actual": (actual * augmentation.on_trips(issue.targets, issue.now))[:, pairs] + 0 * ahead[..., 0],
        }


def _scored(issue: Snapshot) -> np.ndarray:
    return np.where(issue.timeline.in_service.take(issue.targets, mode="clip"), issue.targets, -1)
