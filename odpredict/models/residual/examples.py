"""Training examples: which issues to rehearse, with which feeds down, and what to keep of each."""

from collections.abc import Iterable, Iterator

import numpy as np

from odpredict.models.residual.layout import Layout
from odpredict.models.residual.pair_inputs import PairWindow
from odpredict.models.residual.station_inputs import Outage, Today, station_inputs
from odpredict.snapshot import Snapshot
from odpredict.snapshot.view import FeedName

FEEDS: tuple[FeedName, ...] = ("gates", "cards")
OUTAGE_SHARE = 0.12  # of issues, which are rehearsed once more with a feed late or down
IMPORTANCE = 0.8  # busy pairs make most of the error, so they are drawn more often and weighted less

Example = dict[str, np.ndarray]
Rehearsal = tuple[Snapshot, Outage]


def rehearsals(
    snapshot: Snapshot, t: np.ndarray, random: np.random.Generator, *, in_order: bool
) -> Iterator[Rehearsal]:
    """Day by day, as a day's issues share their reference. The days are shuffled, in case time runs out."""
    day, live = snapshot.timeline.day[t], [feed for feed in FEEDS if snapshot.is_live(feed)]
    for chosen in random.permutation(np.unique(day)):
        for position in np.sort(t[day == chosen]) if in_order else random.permutation(t[day == chosen]):
            issue = snapshot.rehearse(int(position))
            yield issue, Outage()
            if live and random.random() < OUTAGE_SHARE:
                yield _with_outage(issue, live, random)


def _with_outage(issue: Snapshot, live: list[FeedName], random: np.random.Generator) -> Rehearsal:
    match random.integers(4):
        case 0:
            return issue.without(live), Outage()
        case 1:
            return issue.without([live[random.integers(len(live))]]), Outage()
        case 2:
            return issue, Outage(int(random.geometric(0.4)))
        case _:
            return issue, Outage(int(random.geometric(0.1)), random.random(len(issue.network)) < 0.4)


def station_examples(known: Snapshot, issues: Iterable[Rehearsal], layout: Layout) -> Iterator[Example]:
    for issue, outage in issues:
        example = station_inputs(issue, Today.of(issue, outage), layout, len(issue.targets))
        yield example | {"actual": known.lessons.past.counts(_scored(issue)).swapaxes(0, 1) + 0 * example["usual"]}


def pair_examples(
    known: Snapshot, issues: Iterable[Rehearsal], layout: Layout, size: int, random: np.random.Generator
) -> Iterator[Example]:
    """Each with `size` pairs in random order, and weights that undo the bias of their choice."""
    for issue, outage in issues:
        horizons, today = len(issue.targets), Today.of(issue, outage)
        window = PairWindow(issue, today, layout, horizons)
        chance = (np.nan_to_num(window.usual).mean(axis=0) + 0.3) ** IMPORTANCE
        edges = np.cumsum(chance, dtype=float)
        pairs = random.permutation(np.searchsorted(edges, (np.arange(size) + random.random()) / size * edges[-1]))
        inputs = window.inputs(pairs)
        yield {
            "features": station_inputs(issue, today, layout, horizons)["features"],
            "ahead": inputs["ahead"].astype(np.float16),
            "now": inputs["now"].astype(np.float16),
            "usual": inputs["usual"],
            "pairs": pairs.astype(np.int32),
            "weights": chance.mean() / chance[pairs],
            # With live cards the newest intervals lack their longer trips, so only complete days teach.
            "actual": known.lessons.past.od(_scored(issue)).reshape(horizons, -1)[:, pairs] + 0 * inputs["usual"],
        }


def _scored(issue: Snapshot) -> np.ndarray:
    return np.where(issue.timeline.in_service.take(issue.targets, mode="clip"), issue.targets, -1)
