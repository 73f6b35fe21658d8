"""Dates and times as people write them, and wall-clock times as instants. Times are seconds since 1970."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from odpredict.ingest.parse.columns import fold
from odpredict.ingest.parse.values import Ambiguous, BadValue, is_blank
from odpredict.settings.files import SECONDS_AFTER_MIDNIGHT, UNIX_TIME

DAY_SECONDS, HOUR, QUARTER = 86_400, 3_600, 900
NONE = np.iinfo(np.int64).min // 4
EPOCH = datetime(1970, 1, 1)
EARLIEST, LATEST = (int((datetime(year, 1, 1) - EPOCH).total_seconds()) for year in (1971, 2201))
SPREADSHEET_EPOCH = 25_569  # 1 January 1970, as a spreadsheet counts days
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NOT_A_TIME = "is not a date or time. Write it like 2024-03-04 07:30, or set `time_format`"

# Splits a cell into its date and its time of day. Each has few distinct values, and is parsed once.
DATE_AND_TIME = (
    r"^\s*(?P<date>|.*?\d[日.]?)(?:^|[\sT,]+(?:at )?)(?P<time>(?:[上下]午\s*)?\d{1,2}[:h时]\d.*|\d{1,2} ?[AaPp][Mm])$"
)
TIME_OF_DAY = re.compile(
    r"(?P<half>[上下]午)? ?(?P<hour>\d{1,2})(?::(?P<minute>\d\d?)分?(?::?(?P<second>\d\d?)(?:[.,:]\d+)?秒?)?)?"
    r" ?(?P<meridiem>[ap])?(?:\.?m\.?)? ?(?P<zone>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
# Other ways to write an hour or a band, and what each stands for: 7h30, H07, 07시, 0700-0715, 23:00 to last train.
_RESPELLINGS = (
    (r"(?<=\d)[h时時시] ?(?=\d)", ":"),
    (r"(?<![a-z])h(?:rs?|ours?)?(?![a-z])[_.]?|uhr|시간대|時台|[시時时点()\[\]]", ""),
    (r"^(\d\d)(\d\d) ?- ?(\d\d)(\d\d)$", r"\1:\2-\3:\4"),
    (r" to \D+$|after|onwards|이후|以降|以后", ""),
)
_BAND = re.compile(r"(\d[\d: apm.]*?) *(?:-|~|to|a|bis) *(\d[\d: apm.]*)")
_BEFORE = re.compile("before|이전|以前")
_DATE_CODES, _TIME_CODES = re.compile("%[YymdbBjcxsG]"), re.compile("%[HIMSXcs]")


class Moment(NamedTuple):
    """Each part may be NONE."""

    midnight: int = NONE
    seconds: int = NONE
    offset: int = NONE  # from UTC
    length: int = NONE  # of a band. 07:00-08:00 has both an offset and a length, and its column must decide


def parse_time_of_day(text: str) -> Moment:
    """A time, or a band by its start. Hours past 24 run into the next day, as in timetables."""
    if is_blank(text):
        return Moment()
    plain = fold(text)
    for pattern, respelled in _RESPELLINGS if plain.strip("0123456789:") else ():
        plain = re.sub(pattern, respelled, plain).strip()
    if _BEFORE.search(plain) and (end := _clock(_BEFORE.sub("", plain).strip()).seconds) >= HOUR:
        return Moment(seconds=end - HOUR, length=HOUR)
    band = _BAND.fullmatch(plain)
    if not band or band[1].count(":") > max(1, band[2].count(":")):
        return _clock(plain)
    start, end = _clock(band[1]).seconds, _clock(band[2]).seconds
    if "m" in band[2] and "m" not in band[1]:  # 1-2 pm
        start = (end - (end - start) % (12 * HOUR)) % DAY_SECONDS
    length = (end - start) % DAY_SECONDS or DAY_SECONDS
    length += (length % 60 == 59) + 60 * (length % 300 == 240)  # it ends on its last second or minute
    return Moment(NONE, start, -end if TIME_OF_DAY.fullmatch(plain) and end <= 12 * HOUR else NONE, length)


def _clock(plain: str) -> Moment:
    match = TIME_OF_DAY.fullmatch(plain)
    if not match:
        raise BadValue(NOT_A_TIME)
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    hours, minutes = int(match["hours"] or 0), int(match["minutes"] or 0)
    half = match["meridiem"] or match["half"]
    is_a_label = match["meridiem"] and not match["minute"] and "m" not in plain  # such as the platform 1A
    if is_a_label or hour > (12 if half else 47) or minute > 59 or second > 60 or hours > 14:
        raise BadValue(NOT_A_TIME)
    if half:
        hour = hour % 12 + 12 * (half in ("p", "下午"))
    offset = (hours * HOUR + minutes * 60) * (-1 if match["sign"] == "-" else 1)
    return Moment(NONE, hour * HOUR + minute * 60 + second, offset if match["sign"] or match["zone"] else NONE)


def parse_number_as_time(number: str, *, beside_date: bool) -> Moment:
    """Only the numbers that have one meaning. `beside_date`: the date has a column of its own."""
    whole, _, fraction = number.replace(",", ".").partition(".")
    value = float(f"{whole}.{fraction}")
    if value < 1 or (len(whole) <= 2 and value.is_integer() and value < 30):  # a spreadsheet's time, or an hour
        return Moment(seconds=round(value * (DAY_SECONDS if value < 1 else HOUR)))
    if beside_date and len(number) == len(whole) == 6:
        return parse_as(number, "%H%M%S")
    if re.fullmatch(r"(19|20|21)\d{6}(\d{4}|\d{6})?", whole):
        return parse_as(whole, "%Y%m%d%H%M%S"[: len(whole) - 2])
    if re.fullmatch(r"1[0-8]\d{8}(\d{3})?", whole):
        return parse_as(whole, UNIX_TIME)
    if re.fullmatch(r"[3-6]\d{4}", whole) and (fraction or not beside_date):
        days, seconds = divmod(round((value - SPREADSHEET_EPOCH) * DAY_SECONDS), DAY_SECONDS)
        return Moment(days * DAY_SECONDS, seconds or NONE)
    ways = '"%Y%m%d%H" or, for Unix time, "%s"' if len(whole) > 6 else '"%H%M", "%H%M%S", "minutes" or "seconds"'
    raise Ambiguous(f"can be read in several ways. Say which in odpredict.toml, such as time_format = {ways}")


def formats_for(codes: str, *, is_date: bool) -> list[str]:
    """What a column may be written in: a `time_format`, or its part for a date or a time alone. None of them
    if it says nothing about such a column."""
    split = found.start() if (found := _TIME_CODES.search(codes)) else len(codes)
    if is_date:
        return [codes, codes[:split].rstrip(" T_-,")] if _DATE_CODES.search(codes) else []
    return [codes, codes[split:] or codes] if found or codes in SECONDS_AFTER_MIDNIGHT else []


def parse_as(text: str, codes: str) -> Moment:
    """By a `time_format`."""
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip()) if not re.search("[.,]", codes) else text.strip()
    if codes in (*SECONDS_AFTER_MIDNIGHT, UNIX_TIME) and re.fullmatch(r"\d{1,13}(\.\d+)?", text):
        if codes == UNIX_TIME:
            return Moment(int(text.partition(".")[0][:10]), 0, 0)
        if (seconds := round(float(text) * SECONDS_AFTER_MIDNIGHT[codes])) < 2 * DAY_SECONDS:
            return Moment(seconds=seconds)
    if re.fullmatch("(%[YymdHMS])+", codes):  # strptime would take the 130 of 01:30 for 13:00
        width = len(codes) + 2 * codes.count("Y")
        text = text.zfill(width) if codes.startswith("%H") or len(text) == width - 1 else text
        text = text if len(text) == width else ""
    for hour in (0, *range(24, 30)):  # strptime knows no hours past 23
        with suppress(ValueError):
            found = datetime.strptime(text, codes.replace("%H", str(hour)) if hour else codes)
            seconds, offset = (hour + found.hour) * HOUR + found.minute * 60 + found.second, found.utcoffset()
            return Moment(
                _midnight(found.year, found.month, found.day) if _DATE_CODES.search(codes) else NONE,
                seconds if _TIME_CODES.search(codes) else NONE,
                NONE if offset is None else int(offset.total_seconds()),
            )
    raise BadValue(NOT_A_TIME)


def parse_date(text: str, order: Callable[[str, bool], str]) -> Moment:
    """`order` settles what the text itself leaves open."""
    plain = fold(text)
    if match := re.fullmatch(r"(\d{8})[t _](\d{4}|\d{6})(z?)", plain):
        return parse_number_as_time(match[1] + match[2], beside_date=False)._replace(offset=0 if match[3] else NONE)
    if match := re.fullmatch(r"(.{6,}) (\d\d?\.\d\d(?:\.\d\d)?)", plain):
        return _clock(match[2].replace(".", ":"))._replace(midnight=parse_date(match[1], order).midnight)
    numbers = re.findall(r"\d+", plain)
    months = [MONTHS.index(word[:3]) + 1 for word in re.findall("[a-z]{3,}", plain) if word[:3] in MONTHS]
    if len(months) == 1 and len(numbers) == 2:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return Moment(_midnight(int(year), months[0], int(day)))
    if len(numbers) != 3 or re.search(r"[a-z:]", re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", plain)):
        raise BadValue(NOT_A_TIME)
    letters = "ymd" if len(numbers[0]) == 4 else order(plain, len(numbers[2]) == 4)
    parts = dict(zip(letters, map(int, numbers), strict=True))
    return Moment(_midnight(parts["y"], parts["m"], parts["d"]))


def parse_written(text: str, order: Callable[[str, bool], str]) -> Moment:
    """One cell with a date, a time of day or both, in anything but a bare number."""
    with suppress(BadValue):
        return parse_time_of_day(text)
    if split := re.match(DATE_AND_TIME, text):
        return parse_time_of_day(split["time"])._replace(midnight=parse_date(split["date"], order).midnight)
    return parse_date(text, order)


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
