"""One cell's text as a number or a station."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from difflib import get_close_matches

from odpredict.domain.network import Station
from odpredict.errors import InputError
from odpredict.ingest.parse.columns import fold, unaccented

NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "--", "—"}
GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
PLAIN_NUMBER = re.compile(r"\d{1,15}(?P<fraction>\.\d\d?|\.\d{4,})?", re.ASCII)
_USUAL_MARKS = {",": ".", ";": ",", "\t": ".", "|": "."}  # the decimal mark that goes with each separator
_TOTAL = re.compile(
    r"(^|.*\W)(sub|grand)?(total[es]?|totaal|totales|gesamt|summe|toplam|итого|всего)\W*$|(sub)?totals?\W.*"
    r"|all( stations| stops)?|todas|todos|[合总總小]计|[合總総小]計|[합총소]?계|전체"
)
_WHOLE_NETWORK = {"system", "systemwide", "system-wide", "network", "overall", "sum"}


class BadValue(ValueError):
    """Its text completes a sentence that begins with the column and the cell."""


class UnknownStation(BadValue):
    """No station has this id, name or alias."""


class Ambiguous(InputError):
    """A cell can be read in two ways, so the file needs a setting. Its text goes on as that of a BadValue."""


def is_total(text: str, *, of_stations: bool = False) -> bool:
    """Whether a label marks a row that adds up others."""
    return bool(_TOTAL.fullmatch(fold(text))) or (of_stations and fold(text) in _WHOLE_NETWORK)


def is_blank(text: str) -> bool:
    return text.strip().lower() in NO_VALUE


def parse_number(
    text: str,
    decimal: str | None,
    separator: str,
    *,
    whole: bool = False,
    high: float = math.inf,
    column_mark: Callable[[], str | None] = lambda: None,
) -> float:
    """NaN if blank. `decimal` is the layout's setting. Without it, a cell such as 1.234 is settled by the highest
    possible value, the other cells of its column, the separator, and whether the numbers are usually whole."""
    if (simple := PLAIN_NUMBER.fullmatch(text)) and not (simple["fraction"] and decimal == ","):
        return float(text)
    if is_blank(text):
        return math.nan
    digits = re.sub(r"(?<=\d)[ '’](?=\d{3})", "", fold(text).replace("−", "-"))
    mark = decimal or _decimal_mark(digits, separator, whole, high, column_mark)
    integral, _, fraction = digits.partition(mark)
    if GROUPED[thousands := "," if mark == "." else "."].fullmatch(integral):
        integral = integral.replace(thousands, "")
    plain = f"{integral}.{fraction}" if fraction else integral
    if thousands in integral or not NUMBER.fullmatch(plain) or math.isinf(float(plain)):
        raise BadValue("is not a number")
    return float(plain)


def decimal_mark_of(texts: Iterable[str], separator: str) -> str | None:
    """What the cells of a column show, if they agree."""
    numbers = [text.strip() for text in texts if re.fullmatch(r"\s*[+-]?[\d.,]*\d\s*", text)]
    shown = {mark for number in numbers if (mark := _evident_mark(number))}
    unmarked = [number for number in numbers if number.isdigit()]
    if not shown and separator == "," and (not unmarked or max(map(len, unmarked)) > 3):
        return "."  # were points to group thousands, some numbers would be too small for one, and no others lack it
    return shown.pop() if len(shown) == 1 else None


def _evident_mark(digits: str) -> str | None:
    marks = re.findall("[.,]", digits)
    if marks and not GROUPED[marks[-1]].fullmatch(digits):
        return marks[-1]
    return _other_mark(marks[-1]) if len(marks) > 1 else None


def _other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def _decimal_mark(digits: str, separator: str, whole: bool, high: float, column_mark: Callable[[], str | None]) -> str:
    mark = "," if "," in digits else "."
    if (evident := _evident_mark(digits)) or mark not in digits:
        return evident or "."
    if abs(int(digits.replace(mark, ""))) > high:
        return mark
    if not separator or mark == separator:  # a workbook's or a quoted number
        return "."
    if shown := column_mark():
        return shown
    is_usual, is_round = mark == _USUAL_MARKS.get(separator), digits.endswith("000")
    if is_usual and (not whole or (is_round and separator == ",")):
        return mark
    if whole and not is_usual and not is_round:
        return _other_mark(mark)
    raise Ambiguous(
        "may have a decimal mark or a thousands separator. "
        'Name the file\'s decimal mark in odpredict.toml: decimal = "." or decimal = ","'
    )


def plain_id(text: str) -> str:
    """A number as a spreadsheet leaves it: 007, 7.0, 7,00 and 7E+00 are all 7."""
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+0?\d", text):
        text = f"{float(text.replace(',', '.')):f}"
    match = re.fullmatch(r"'?0*(\d+)([.,]0+)?", text)
    return match[1] if match else text


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.replace("\0", "")).split())


def as_id(text: str) -> str:
    """Leading zeros stay, but 12.0 is how a spreadsheet saves 12."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", tidy(text))


def comparable(text: str) -> str | float:
    """Numbers compare as numbers, and other text without regard to case and spacing."""
    plain = fold(text).replace(",", ".")
    return float(plain) if NUMBER.fullmatch(plain) and len(plain) < 16 else fold(text)


def _unspaced(text: str) -> str:
    return plain_id(fold(text).replace(" ", ""))


class StationNames:
    """Finds a station's key by id, name or alias, trying the exact spelling first."""

    def __init__(self, stations: Iterable[Station]) -> None:
        self.stations = dict(enumerate(stations))
        self._tiers: list[tuple[Callable[[str], str], bool, dict[str, set[int]]]] = [
            (spell, by_id, {})
            for spell in (str.strip, fold, _unspaced, lambda text: _unspaced(unaccented(text)))
            for by_id in (True, False)
        ]
        for key, station in self.stations.items():
            self.add(key, station)

    def add(self, key: int, station: Station) -> None:
        self.stations[key] = station
        for spell, by_id, index in self._tiers if station.listed else ():
            for text in (station.id,) if by_id else (station.name, *station.aliases):
                index.setdefault(spell(text), set()).add(key)

    def __contains__(self, text: str) -> bool:
        return any(spell(text) in index for spell, _, index in self._tiers)

    def key(self, text: str) -> int:
        for spell, _, index in self._tiers:
            if len(keys := index.get(spell(text), ())) == 1:
                return next(iter(keys))
            if keys:
                ids = " and ".join(self.stations[key].id for key in sorted(keys))
                raise BadValue(f"fits the stations {ids}. Use ids, or give each a name or aliases of its own")
        if is_blank(text):
            raise BadValue("names no station" if text.strip() else "is blank")
        raise UnknownStation("is not a known station")

    def describe_unknown(self, counts: Counter[str], most: int = 200) -> str:
        """Each name with its rows and the closest known name."""
        listed = (station for station in self.stations.values() if station.listed)
        known = {fold(text): text for station in listed for text in (station.id, station.name, *station.aliases)}
        parts = []
        for name, count in counts.most_common(most):
            closest = [known[text] for text in get_close_matches(fold(name), known, n=1, cutoff=0.5)]
            parts.append(f"{name} ({count:,}{''.join(f', closest: {text}' for text in closest)})")
        return ", ".join(parts) + (f" and {len(counts) - most:,} more" if len(counts) > most else "")
