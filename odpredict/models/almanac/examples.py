"""Training examples: drafts of past days as they would have stood then, beside what was counted."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from odpredict.models.almanac import drafts
from odpredict.models.almanac.drafts import Draft, Regime
from odpredict.models.almanac.following import crowd_load
from odpredict.models.almanac.logbook import FIRST_DAYS, HOURS, Logbook

MOST_DAYS, LATEST_DAYS = 240, 120  # the other days are drawn from the whole history
MOST_LEAD, MOST_ISSUES = 7, 2400
ROWS = 120_000  # of each kind


class Examples(NamedTuple):
    """One row for each cell that was drawn."""

    terms: np.ndarray
    error: np.ndarray  # the count less the draft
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
        yield _drawn(drafts.ahead(book, day, day - int(lead)), book.on(day), day, np.array([np.inf]), rows / 2, random)


def days_so_far(
    book: Logbook, day: int, rows: float, issues: int, most_hours: int, random: np.random.Generator
) -> Iterator[Examples]:
    """A day from some of its hours on: the next hour, and a later one."""
    counts, baseline = book.on(day), drafts.plain_day(book, day, day).baseline
    counted = np.flatnonzero(~np.isnan(counts + baseline).all(axis=(1, 2)))
    chosen = random.permutation(counted[1:])[:issues]
    for hour in chosen.tolist():
        later = counted[(counted > hour) & (counted < hour + most_hours)]
        cells = np.append(hour, random.permutation(later)[:1])
        load = crowd_load(book, day, day, baseline, counts[:hour])
        draft = drafts.rest_of_day(book, day, day, baseline, counts[:hour], load, cells)
        yield _drawn(draft, counts[cells], day, cells - hour + 1, rows / len(chosen), random)


def issues_a_day(days: int) -> int:
    return min(HOURS, -(-2 * MOST_ISSUES // max(days, 1)))


def joined(parts: Iterable[Examples]) -> Examples | None:
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return Examples(*columns) if columns else None


def _drawn(
    draft: Draft, counts: np.ndarray, day: int, hours_ahead: np.ndarray, rows: float, random: np.random.Generator
) -> Examples:
    """About `rows` of its cells: the more likely, the more may go wrong in one."""
    error = counts - draft.start
    size = np.where(np.isnan(error), 0, draft.doubt)
    chance = np.minimum(rows * size / (size.sum() + 1) + (size > 0) * (draft.regime == Regime.CROWD) / 2, 1)
    kept = random.random(chance.shape) < chance
    columns = error, draft.doubt, draft.regime, chance, draft.start, day, hours_ahead[:, None, None]
    return Examples(draft.terms[:, kept].T, *(np.broadcast_to(column, kept.shape)[kept] for column in columns))
