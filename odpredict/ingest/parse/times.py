"""Dates and times as people write them, and wall-clock times as instants. Times are seconds since 1970."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from odpredict.ingest.parse.columns import fold
from odpredict.ingest.parse.values import BadValue, is_blank

DAY_SECONDS, HOUR, QUARTER = 86_400, 3_600, 900
NONE = np.iinfo(np.int64).min // 4
EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = (int((datetime(year, 1, 1) - EPOCH).total_seconds()) for year in (1971, 2201))
SPREADSHEET_EPOCH = 25_569  # 1 January 1970, as a spreadsheet counts days
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NOT_A_TIME = "is not a date or time. Write it like 2024-03-04 07:30"

# Splits a cell into its date and its time of day. Each has few distinct values, and is parsed once.
DATE_AND_TIME = (
    r"^\s*(?P<date>|.*?\d[日.]?)(?:^|[\sT,]+(?:at )?)(?P<time>(?:[上下]午\s*)?\d{1,2}[:h时]\d.*|\d{1,2} ?[AaPp][Mm])$"
)
TIME_OF_DAY = re.compile(
    r"(?P<half>[上下]午)? ?(?P<hour>\d{1,2})(?:[:h时](?P<minute>\d\d?)分?(?::?(?P<second>\d\d?)(?:[.,:]\d+)?秒?)?)?"
    r" ?(?P<meridiem>[ap])?(?:\.?m\.?)? ?(?P<zone>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)


class Moment(NamedTuple):
    """Each part may be NONE."""

    midnight: int = NONE
    seconds: int = NONE
    offset: int = NONE


def parse_time_of_day(text: str) -> Moment:
    """Hours past 24 run into the next day, as in timetables."""
    if is_blank(text):
        return Moment()
    match = TIME_OF_DAY.fullmatch(fold(text))
    if not match:
        raise BadValue(NOT_A_TIME)
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    hours, minutes = int(match["hours"] or 0), int(match["minutes"] or 0)
    half = match["meridiem"] or match["half"]
    if hour > (12 if half else 47) or minute > 59 or second > 60 or hours > 14:
        raise BadValue(NOT_A_TIME)
    if half:
        hour = hour % 12 + 12 * (half in ("p", "下午"))
    offset = (hours * HOUR + minutes * 60) * (-1 if match["sign"] == "-" else 1)
    return Moment(NONE, hour * HOUR + minute * 60 + second, offset if match["sign"] or match["zone"] else NONE)


def parse_bare_time(text: str, width: int) -> Moment:
    """Beside a date column, digits alone are a time of day: 730 or 73000, by the column's width, or 0.3125 of a day."""
    digits = text.strip()
    if re.fullmatch(r"0[.,]\d+", digits):
        return Moment(seconds=round(float(digits.replace(",", ".")) * DAY_SECONDS))
    if re.fullmatch(r"\d{1,6}", digits):
        padded = digits.zfill(6 if max(width, len(digits)) > 4 else 4 if width > 2 else 2)
        return parse_time_of_day(":".join(re.findall("..", padded)))
    raise BadValue(NOT_A_TIME)


def parse_date(text: str, order: Callable[[str, bool], str]) -> Moment:
    """A date, or a whole time that is written as one number. `order` settles what the text itself leaves open."""
    if is_blank(text):
        return Moment()
    plain = fold(text)
    if match := re.fullmatch(r"((?:19|20|21)\d\d)(\d\d)(\d\d)(?:\.0+|[t _]?(\d\d)(\d\d)(\d\d)?(z?))?", plain):
        clock = parse_time_of_day(f"{match[4]}:{match[5]}:{match[6] or 0}{match[7]}") if match[4] else Moment()
        return clock._replace(midnight=_midnight(int(match[1]), int(match[2]), int(match[3])))
    if match := re.fullmatch(r"(\d{10})(\d{3})?(\.\d+)?", plain):
        return Moment(int(match[1]), 0, 0)
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", plain):
        days, seconds = divmod(round((float(plain.replace(",", ".")) - SPREADSHEET_EPOCH) * DAY_SECONDS), DAY_SECONDS)
        return Moment(days * DAY_SECONDS, seconds or NONE)
    if match := re.fullmatch(r"(.{6,}) (\d\d?)\.(\d\d)(?:\.(\d\d))?", plain):
        clock = parse_time_of_day(f"{match[2]}:{match[3]}:{match[4] or 0}")
        return clock._replace(midnight=parse_date(match[1], order).midnight)
    numbers = re.findall(r"\d+", plain)
    months = [MONTHS.index(word[:3]) + 1 for word in re.findall("[a-z]{3,}", plain) if word[:3] in MONTHS]
    if len(months) == 1 and len(numbers) == 2:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return Moment(_midnight(int(year), months[0], int(day)))
    if len(numbers) != 3 or re.search(r"[a-z]", re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", plain)):
        raise BadValue(NOT_A_TIME)
    letters = "ymd" if len(numbers[0]) == 4 else order(plain, len(numbers[2]) == 4)
    parts = dict(zip(letters, map(int, numbers), strict=True))
    return Moment(_midnight(parts["y"], parts["m"], parts["d"]))


def _midnight(year: int, month: int, day: int) -> int:
    try:
        return (date(year + 2000 * (year < 100), month, day) - EPOCH.date()).days * DAY_SECONDS
    except (ValueError, OverflowError):
        raise BadValue(NOT_A_TIME) from None


@cache
def _offsets(zone: ZoneInfo, quarter: int) -> tuple[int, int]:
    wall = EPOCH + timedelta(seconds=quarter * QUARTER)
    first, second = (int((zone.utcoffset(wall.replace(fold=n)) or timedelta()).total_seconds()) for n in (0, 1))
    return first, first - second


def zone_offsets(wall: np.ndarray, zone: ZoneInfo) -> tuple[np.ndarray, np.ndarray]:
    """Each wall-clock time's offset from UTC, and how much later the clock shows that time again.

    In a repeated hour the offset is that of the first of the two. In a skipped hour the second result is negative.
    """
    quarters = wall // QUARTER
    first = int(quarters.min(initial=LATEST // QUARTER))
    quarters -= first
    present = np.flatnonzero(np.bincount(quarters))
    found = np.array([_offsets(zone, first + quarter) for quarter in present.tolist()], np.int64).reshape(-1, 2)
    if len(found) and (found == found[0]).all():
        return np.broadcast_to(found[0, 0], wall.shape), np.broadcast_to(found[0, 1], wall.shape)
    offset, repeat = found[np.searchsorted(present, quarters)].T
    return offset, repeat
