"""Training examples: drafts of past days as they would have stood then, beside what was counted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.models.almanac import drafts
from odpredict.models.almanac.drafts import Draft, Regime
from odpredict.models.almanac.following import crowd_load
from odpredict.models.almanac.logbook import FIRST_DAYS, HOURS, Logbook

MOST_DAYS, LATEST_DAYS = 240, 120  # the other days are drawn from the whole history
MOST_LEAD, MOST_ISSUES = 7, 2400
BUSY_DRAWN, BUSY_WEIGHT = 0.7, 1.3  # powers of a cell's size: how often it is drawn, and what its error weighs
LATER_HOURS = 0.4  # their share of the rows, beside the next hour's


class Examples(NamedTuple):
    """One row for each cell that was drawn."""

    inputs: np.ndarray
    target: np.ndarray  # the correction to learn, in units of `scale`
    weight: np.ndarray
    error: np.ndarray  # the count less the draft
    scale: np.ndarray
    doubt: np.ndarray
    regime: np.ndarray
    chance: np.ndarray  # of being drawn
    start: np.ndarray
    day: np.ndarray
    hours_ahead: np.ndarray


def days_to_learn(book: Logbook, random: np.random.Generator) -> list[int]:
    """The newest first. Holidays and days with crowds are rare, and so are preferred among the older ones."""
    days = book.dates[FIRST_DAYS:]
    older, crowded = days[:-LATEST_DAYS], {crowd.day for crowd in book.crowds}
    luck = random.random(len(older)) + [0.5 * (book.days.is_special(day) or day in crowded) for day in older.tolist()]
    return sorted([*days[-LATEST_DAYS:].tolist(), *older[np.argsort(-luck)[: MOST_DAYS - LATEST_DAYS]].tolist()])[::-1]


def days_ahead(book: Logbook, day: int, rows: float, random: np.random.Generator) -> Iterator[Examples]:
    """A day at a short lead and at a long one."""
    for lead in (random.integers(2), random.integers(2, MOST_LEAD + 1)):
        draft, counts = drafts.ahead(book, day, day - int(lead)), book.on(day)
        # What moved the whole network that day cannot be foreseen from one station's inputs, only learned by heart.
        ordinary = (draft.regime != Regime.CROWD) & ~np.isnan(counts + draft.start)
        departure = filled(np.clip(counts - draft.start, -0.6 * draft.scale, 0.6 * draft.scale))
        sums = [np.where(ordinary, values, 0).sum(axis=(1, 2), keepdims=True) for values in (departure, draft.scale)]
        yield _drawn(draft, counts, day, np.inf, rows / 2, random, ordinary * sums[0] / (sums[1] + 1))


def days_so_far(
    book: Logbook, day: int, rows: float, issues: int, most_hours: int, random: np.random.Generator
) -> Iterator[Examples]:
    """A day from some of its hours on: the next hour, and a later one."""
    counts, baseline = book.on(day), drafts.plain_day(book, day, day).baseline
    counted = np.flatnonzero(~np.isnan(counts + baseline).all(axis=(1, 2)))
    sizes = np.nansum(drafts.ahead(book, day, day).scale ** BUSY_DRAWN, axis=(1, 2))
    chosen = random.permutation(counted[1:])[:issues]
    for hour in chosen.tolist():
        later = counted[(counted > hour) & (counted < hour + most_hours)]
        cells = np.append(hour, random.permutation(later)[:1])
        load = crowd_load(book, day, day, baseline, counts[:hour])
        draft = drafts.rest_of_day(book, day, day, baseline, counts[:hour], load, cells)
        for place, share in enumerate((1 - LATER_HOURS, LATER_HOURS)[: len(cells)]):
            one, cell = Draft(*(part[place] for part in draft)), cells[place]
            quota = rows * share * sizes[cell] / sizes[chosen].sum()
            yield _drawn(one, counts[cell], day, cell - hour + 1, quota, random, importance=1 if place == 0 else 0.3)


def issues_a_day(days: int) -> int:
    return min(HOURS, -(-2 * MOST_ISSUES // max(days, 1)))


def joined(parts: Iterable[Examples]) -> Examples | None:
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return Examples(*columns) if columns else None


def _drawn(
    draft: Draft,
    counts: np.ndarray,
    day: int,
    hours_ahead: float,
    rows: float,
    random: np.random.Generator,
    unforeseeable: np.ndarray | float = 0,
    importance: float = 1,
) -> Examples:
    error = counts - draft.start
    size = np.where(np.isnan(error), 0, draft.scale**BUSY_DRAWN)
    chance = np.minimum(rows * size / (size.sum() + 1) + (size > 0) * (draft.regime == Regime.CROWD) / 2, 1)
    kept = random.random(chance.shape) < chance
    target, scale = (error / draft.scale - unforeseeable)[kept], draft.scale[kept]
    return Examples(
        *(draft.inputs[kept], target, importance * scale**BUSY_WEIGHT / chance[kept], error[kept], scale),
        *(draft.doubt[kept], draft.regime[kept], chance[kept], draft.start[kept]),
        *(np.full(len(scale), value) for value in (day, hours_ahead)),
    )
