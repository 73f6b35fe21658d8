"""Which of a day's silences are faults of the feed. Each is judged from the records up to the time it is noticed."""

from collections.abc import Iterator

import numpy as np

from odpredict.domain.axes import Interval
from odpredict.snapshot import Gap

LASTING_MINUTES = 120
# Passengers who were expected during a silence, for it to be a gap:
BUSY = 80  # over hours
CROWD = 150  # at one station, however short the time
NETWORK_CROWD = 50
FEWEST_IN_HOUR = 10
TRICKLE = 0.01  # a network this far below its usual is silent, apart from a few stray records
ACTIVE = 0.1  # an interval counts towards the hours if it usually has this share of the station's mean


def _gap(station: int | None, start: int, end: int, noticed: int, lasting: bool) -> Gap:
    return Gap(station, Interval(start), Interval(end), Interval(noticed), lasting)


def find_gaps(counts: np.ndarray, usual: np.ndarray, filled: np.ndarray, minutes: int) -> list[Gap]:
    """Times count the intervals from the start of the day.

    `counts` and `usual` are [T, N], NaN where unknown. `filled` [T] is how far into each interval the records go.
    """
    usual = np.where(np.isnan(counts), 0, np.nan_to_num(usual))
    seen, expected = np.where(usual > 0, counts, 0).sum(axis=1), usual.sum(axis=1)
    needed = -(-LASTING_MINUTES // minutes)
    gaps = list(_network_gaps(np.nansum(counts, axis=1), expected, ~np.isnan(counts).all(axis=1), filled, needed))
    # On a quiet day less is expected of each station: the share of its usual that the others have.
    others = np.where(counts > 0, usual, 0).sum(axis=1)
    level = np.minimum(seen / np.maximum(np.where(others > expected / 4, others, expected), 1e-9), 1)
    due, silent = usual * level[:, None], counts == 0
    for station in np.flatnonzero((due * silent).sum(axis=0) >= BUSY).tolist():
        active = (usual[:, station] >= ACTIVE * usual[:, station].mean()) & (level > TRICKLE)
        for start, end in _runs(silent[:, station]):
            gaps += _judge(station, start, end, due[start:end, station], active[start:end], needed, CROWD)
    return gaps


def _network_gaps(
    seen: np.ndarray, usual: np.ndarray, known: np.ndarray, filled: np.ndarray, needed: int
) -> Iterator[Gap]:
    # The day's level before each interval, leaning on the usual while little has been seen.
    silent = known & (seen <= TRICKLE * usual)
    earlier = [np.cumsum(each * ~silent) - each * ~silent + NETWORK_CROWD for each in (seen, usual)]
    due = usual * np.minimum(earlier[0] / earlier[1], 1)
    unrecorded = np.minimum(due, seen / filled) * (1 - filled)
    stopped = (unrecorded >= NETWORK_CROWD / 2) & (seen < due * (1 + filled) / 2) & ~silent
    for at in np.flatnonzero(stopped).tolist():
        yield _gap(None, at, at + 1, at, False)
    active, halved = usual >= ACTIVE * usual.mean(), seen < due / 2 - 2 * np.sqrt(due)
    for start, end in _runs(silent):
        found = _judge(None, start, end, due[start:end], active[start:end], needed, NETWORK_CROWD)
        # A dump that stops shortly before closing time has few active hours left, but stays silent too.
        if found and not found[-1].lasting and (late := min(found[-1].noticed + needed, len(seen)) - 1) < end:
            found = [_gap(None, start, end, min([late, *(gap.noticed for gap in found[:-1])]), True), found[-1]]
        is_cut = start > 0 and (stopped[start - 1] or halved[start - 1])
        starts_late = start == 0 and end < len(seen) and halved[end]  # and its first interval is part-filled
        yield from (gap._replace(start=gap.start - int(is_cut), end=gap.end + int(starts_late)) for gap in found)


def abrupt_ends(entries: np.ndarray, morning_ends: int, evening_begins: int, minutes: int) -> list[Gap]:
    """For a day that has no other to be compared with: no records all morning, or none after busy ones by day.

    `entries` [T] is the network's, and NaN where unknown.
    """
    heard, needed, gaps = np.flatnonzero(entries > 0), -(-LASTING_MINUTES // minutes), []
    if np.nansum(entries) >= NETWORK_CROWD and heard[0] >= morning_ends and (entries[: heard[0]] == 0).sum() >= needed:
        gaps.append(_gap(None, 0, int(heard[0]), int(heard[0]), True))
    stops_early = (
        len(heard) >= 2 * needed and heard[-1] < evening_begins and (entries[heard[-1] :] == 0).sum() >= needed
    )
    if stops_early and entries[heard[-needed:]].mean() >= max(entries[heard].mean() / 2, CROWD / needed):
        gaps.append(_gap(None, int(heard[-1]) + 1, len(entries), int(heard[-1]) + needed, True))
    return gaps


def unsplit_hours(entries: np.ndarray, slots: np.ndarray) -> list[Gap]:
    """Both like hours of a clock change, if the second is all but empty between two that are not.

    Its records then had no offset, and count in the first. `entries` [T] is the network's, and `slots` their times.
    """
    for end in np.flatnonzero(np.diff(slots) <= 0).tolist():
        length = int(slots[end] - slots[end + 1]) + 1
        start, stop = end + 1 - length, end + 1 + length
        first, second, after = (np.nansum(entries[max(at, 0) : at + length]) for at in (start, end + 1, stop))
        if first >= FEWEST_IN_HOUR and second < min(first, after) / 4:
            return [
                _gap(
                    None,
                    max(start, 0),
                    stop,
                    stop + int(np.nancumsum(entries[stop:]).searchsorted(4 * second + 1)),
                    True,
                )
            ]
    return []


def _judge(
    station: int | None, start: int, end: int, due: np.ndarray, active: np.ndarray, needed: int, crowd: int
) -> list[Gap]:
    lost = np.cumsum(due)
    sudden, lasting = np.flatnonzero(lost >= crowd), np.flatnonzero((lost >= BUSY) & (np.cumsum(active) >= needed))
    gaps = [_gap(station, start, end, start + int(at), True) for at in lasting[:1]]
    if len(sudden) and not (len(lasting) and lasting[0] <= sudden[0]):
        gaps.append(_gap(station, start, end, start + int(sudden[0]), False))
    return gaps


def _runs(marks: np.ndarray) -> list[list[int]]:
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2).tolist()
