"""What a column holds, as far as its values and its title tell."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from odpredict.errors import InputError
from odpredict.ingest.parse import arrays, times
from odpredict.ingest.parse.columns import unaccented
from odpredict.ingest.parse.values import BadValue, is_blank, is_total

SAMPLED = 2_000  # rows


class Content(Flag):
    """What all but a few of a column's values could be."""

    NOTHING = 0
    DATE_AND_TIME = auto()
    DATE = auto()
    CLOCK = auto()
    BAND = auto()
    WHOLE = auto()
    NUMBER = auto()
    DIRECTION = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Sample:
    title: str
    values: tuple[str, ...]  # the distinct ones
    rows: int
    contents: Content

    @property
    def may_be_part(self) -> bool:
        """Of a sum, such as a line, a gate or a fare class."""
        is_label = Content.TEXT in self.contents or (Content.WHOLE in self.contents and hinted("device", self.title))
        return is_label and len(self.values) <= max(2, self.rows / 2)


class Need(NamedTuple):
    fits: Content
    words: str = ""  # a pattern for the titles that such a column has
    also_fits: Content = Content.NOTHING  # with such a title


_ENTRY = r"\b(in|on|entr[a-z]*|enter[a-z]*|board[a-z]*|tap ?in|giris|einst[a-z]*|ingreso)\b|승차|[进進入]站|乗車|入場"
_EXIT = (
    r"\b(out|off|exit[a-z]*|alight[a-z]*|tap ?out|cikis|ausst[a-z]*|salidas?|saidas?|sorties?)\b|하차|出站|降車|出場"
)
_STOP = "stat|stop|stn|esta[ct]|gare|istasyon|complex|terminal|[역站駅]"
_FROM, _TO = "orig|from|start|begin|source", r"dest|\bto\b|\bend"
_LABEL, MOMENT = Content.TEXT, Content.DATE_AND_TIME | Content.CLOCK | Content.BAND
_COUNT = r"count|rider|pass|people|trips|valid|entr|total|\bn\b|인원|客流|人[数次]"
NEEDS = {
    "date": Need(Content.DATE, "dat|day|fecha|일|日"),
    "hour": Need(Content.NOTHING, r"h(ou)?r|hora|heure|saat|[시时時]", Content.WHOLE),
    **dict.fromkeys(("time", "interval_start", "start"), Need(MOMENT, f"time|hora|{_FROM}|interval", Content.WHOLE)),
    "entry_time": Need(MOMENT, f"{_FROM}|{_ENTRY}", Content.WHOLE),
    **dict.fromkeys(("exit_time", "interval_end", "end"), Need(MOMENT, f"{_TO}|{_EXIT}", Content.WHOLE)),
    "direction": Need(Content.DIRECTION, "direc|way|sens"),
    "card": Need(_LABEL | Content.WHOLE, "card|tarjeta|token|media|user|卡"),
    **dict.fromkeys(("station", "name"), Need(_LABEL, f"{_STOP}|name|이름", Content.WHOLE)),
    "station_id": Need(_LABEL | Content.WHOLE, r"\bid\b|code|\bno\b|num"),
    **dict.fromkeys(("origin", "from_station"), Need(_LABEL, f"{_FROM}|{_ENTRY}", Content.WHOLE)),
    **dict.fromkeys(("destination", "to_station"), Need(_LABEL, f"{_TO}|{_EXIT}", Content.WHOLE)),
    **dict.fromkeys(("entries", "count", "trips"), Need(Content.NUMBER, f"{_COUNT}|{_ENTRY}")),
    "exits": Need(Content.NUMBER, _EXIT),
    "device": Need(_LABEL, "device|gate|line|linea|unit|scp|acces|class|type|호선"),
    "temperature_c": Need(Content.NOTHING, "temp|tmp|[气気]温|기온", Content.NUMBER),
    "precipitation_mm": Need(Content.NOTHING, "rain|prec|prcp|降水|강수", Content.NUMBER),
    "headway_minutes": Need(Content.NUMBER, "headway|freq|min"),
    "kind": Need(Content.NOTHING),
}


def samples_of(titles: list[str], columns: list[pa.Array]) -> list[Sample]:
    samples = []
    for title, column in zip(titles, columns, strict=True):
        # From all over the batch, and in runs, so that neighbouring times are among them.
        rows = np.flatnonzero(np.arange(len(column)) // 100 % max(1, len(column) // SAMPLED) == 0)
        texts = arrays.as_text(arrays.plain(column.take(rows))).unique().to_pylist()
        values = tuple(dict.fromkeys(text.strip() for text in texts if not is_blank(text) and not is_total(text)))
        kinds = [_content_of(value) for value in values[:: max(1, len(values) // 100)]]
        contents = Content.NOTHING
        for content in Content:
            if kinds and sum(content in kind for kind in kinds) >= 0.7 * len(kinds):
                contents |= content
        samples.append(Sample(title.strip(), values, len(rows), contents or (Content.TEXT if values else contents)))
    return samples


def direction_keys(values: Iterable[str]) -> dict[str, list[str]]:
    """The lists `entry` and `exit`."""
    keys: dict[str, list[str]] = {}
    for value in dict.fromkeys(values):
        if way := direction_of(value):
            keys.setdefault(way, []).append(value)
    return keys


def _content_of(text: str) -> Content:
    if re.fullmatch(r"[+-]?[\d.,' ]*\d", text) and not re.fullmatch(r"\d\d?\.\d\d?\.\d{2,4}", text):
        if re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d\d){0,3}", text):
            return Content.DATE if len(text) == 8 else Content.DATE_AND_TIME
        return Content.NUMBER | (Content.WHOLE if re.fullmatch(r"\d+([.,]0+)?", text) else Content.NOTHING)
    moment = _moment_of(text)
    if moment.midnight != times.NONE:
        return Content.DATE if moment.seconds == times.NONE else Content.DATE_AND_TIME | Content.DATE
    if moment.seconds != times.NONE:
        return Content.CLOCK if moment.length == times.NONE else Content.BAND
    return Content.TEXT | (Content.DIRECTION if direction_of(text) else Content.NOTHING)


def _moment_of(text: str) -> times.Moment:
    for order in ("dmy", "mdy"):
        with suppress(BadValue, InputError):
            return times.parse_written(text, lambda *_: order)  # noqa: B023
    return times.Moment()


def step_minutes(values: tuple[str, ...]) -> int:
    seconds = [moment.seconds for moment in map(_moment_of, values[:200]) if moment.seconds != times.NONE]
    return max(1, int(np.gcd.reduce([times.HOUR, *seconds])) // 60)


def direction_of(text: str) -> str | None:
    is_entry, is_exit = (bool(re.search(pattern, words_of(text))) for pattern in (_ENTRY, _EXIT))
    return None if is_entry == is_exit else "entry" if is_entry else "exit"


def hinted(name: str, title: str) -> bool:
    return name in NEEDS and bool(NEEDS[name].words and re.search(NEEDS[name].words, words_of(title)))


def words_of(title: str) -> str:
    return unaccented(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", title))
