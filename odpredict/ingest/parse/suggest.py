"""Working out, from a file's titles and values, the settings that it lacks."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Flag, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from odpredict.errors import InputError
from odpredict.ingest.parse import arrays, times
from odpredict.ingest.parse.advice import advise
from odpredict.ingest.parse.columns import UNDECODABLE, Match, Schema, bare, named_columns, printable, unaccented
from odpredict.ingest.parse.tables import Head, Table
from odpredict.ingest.parse.values import BadValue, is_blank, is_total
from odpredict.ingest.parse.wide import Spread, spread_columns
from odpredict.settings.base import nearest
from odpredict.settings.files import Layout

DAILY = "it has daily totals, which cannot tell the hours apart. Get counts by the hour or finer."
SAMPLED = 2_000  # rows
FEWEST_SPREAD = 3  # titles that are hours or days, for a table to look wide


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
        is_label = Content.TEXT in self.contents or (Content.WHOLE in self.contents and _hinted("device", self.title))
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
_LABEL, _MOMENT = Content.TEXT, Content.DATE_AND_TIME | Content.CLOCK | Content.BAND
_COUNT = r"count|rider|pass|people|trips|valid|entr|total|\bn\b|인원|客流|人[数次]"
_NEEDS = {
    "date": Need(Content.DATE, "dat|day|fecha|일|日"),
    "hour": Need(Content.NOTHING, r"h(ou)?r|hora|heure|saat|[시时時]", Content.WHOLE),
    **dict.fromkeys(("time", "interval_start", "start"), Need(_MOMENT, f"time|hora|{_FROM}|interval", Content.WHOLE)),
    "entry_time": Need(_MOMENT, f"{_FROM}|{_ENTRY}", Content.WHOLE),
    **dict.fromkeys(("exit_time", "interval_end", "end"), Need(_MOMENT, f"{_TO}|{_EXIT}", Content.WHOLE)),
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
_USUAL_CONSTANTS = {("calendar", "kind"): "holiday", ("events", "kind"): "crowd", ("taps", "direction"): "entry"}
_WORTH_NAMING = {"counts": ("exits",), "trips": ("exit_time",), "weather": ("precipitation_mm",)}


def explain_lack(table: Table, schema: Schema, matches: list[Match]) -> InputError:
    """Why no row of a table is the header, and the settings that would make one so."""
    layout, kind, section = table.layout, schema.kind, f"in odpredict.toml: [files.{schema.kind}]"
    match = _likeliest(matches)
    head, given = match.head, named_columns(layout)
    titles = {place: cell.strip() for place, cell in enumerate(head.cells) if cell.strip()}
    wide, spread = _wide_layout(titles, match, schema, layout)
    lacking = match.lacking[0][0] if match.lacking else "direction"
    absent = [title for title in given.get(lacking, [lacking]) if bare(title) not in map(bare, titles.values())]
    problem = f'no column "{next(iter(absent), lacking)}".'
    if any(UNDECODABLE in cell or "\0" in cell for cell in head.cells):
        return InputError(
            f'{problem} The file is not {layout.encoding} text. Name its encoding {section} encoding = "..."'
        )
    others = {place: title for place, title in titles.items() if place not in {each.place for each in spread}}
    data = r"\d{4}|\d[:/.-]\d" if kind in ("taps", "trips") else r"\d{7}|\d:\d\d|\d[/-]\d+[/-]\d"
    if any(re.search(data, title) for title in others.values()) and not layout.wide:
        # Such a row is not shown, as it may hold a card number.
        return InputError(
            f'{problem} The file seems to have no header row. Name its columns {section} header = ["...", "..."]'
        )
    if spread and not layout.wide:
        problem = f"it is a wide table, with {wide} as columns."
    elif layout.wide and not spread:
        problem = f"no title of a column is one of its {layout.wide}."
    problem += f" The file has: {', '.join(printable(title) for title in list(titles.values())[:40])}."
    if layout.wide and not spread:
        return InputError(f"{problem} Check `wide` and `time_format` {section}")
    if lacking in given and (lacking not in schema.fields or len(given[lacking]) > 1):
        return InputError(
            f'{problem} Correct its name, perhaps to "{printable(nearest(absent[0], titles.values()))}", {section}'
        )
    batch = next(table.read(head, list(others)), None)
    samples = samples_of(list(others.values()), batch.columns) if batch else []
    proposal = _Proposal(schema, layout, match, dict(zip(others, samples, strict=False)), wide, spread)
    if unmet := proposal.complete():
        if unmet == "interval_start" and proposal.has_dates:
            return InputError(f"{DAILY} If a column does hold the time of day, name it as `time` {section}")
        return InputError(f"{problem} No column's values fit {unmet}. Name it under `columns` or `constants` {section}")
    return advise(problem, kind, layout, *proposal.for_each_sheet(table.heads))


def _likeliest(matches: list[Match]) -> Match:
    """Of the rows with the most of our columns, the first that is about as full as any."""
    best = [match for match in matches if len(match.places) == max(len(each.places) for each in matches)]
    filled = [sum(bool(cell.strip()) for cell in match.head.cells) for match in best]
    return next(match for match, cells in zip(best, filled, strict=True) if cells >= 0.75 * max(filled))


def _wide_layout(
    titles: dict[int, str], match: Match, schema: Schema, layout: Layout
) -> tuple[str | None, list[Spread]]:
    used = {place for places in match.places.values() for place in places}
    free = {place: title for place, title in titles.items() if place not in used}
    if layout.wide:
        return layout.wide, spread_columns(free, layout)
    for wide in ("hours", "days") if schema.kind in ("counts", "od") else ():
        ways = direction_keys(word for title in free.values() for word in re.findall(r"[^\W\d_]+", title))
        spread = spread_columns(free, layout.model_copy(update={"wide": wide, **ways}))
        starts = [each.time[:8] for each in spread if each.direction == spread[0].direction]
        # A row of data may have a few small numbers, but they would not count up.
        if (
            len(spread) >= FEWEST_SPREAD
            and len(spread) >= len(titles) / 3
            and (wide == "days" or starts == sorted(set(starts)))
        ):
            return wide, spread
    return None, []


class _Proposal:
    """Gives each field that a layout lacks the column that fits it best."""

    def __init__(
        self,
        schema: Schema,
        layout: Layout,
        match: Match,
        samples: dict[int, Sample],
        wide: str | None,
        spread: list[Spread],
    ) -> None:
        self._schema, self._layout, self._head, self._spread = schema, layout, match.head, spread
        used = {place for places in match.places.values() for place in places}
        self._free = [sample for place, sample in samples.items() if place not in used]
        self._found = {name: samples.get(places[0]) for name, places in match.places.items()}
        self._columns = {name: title for name, title in layout.columns.items() if name in match.places}
        self._constants = dict(layout.constants)
        self._keys: dict[str, Any] = {"wide": wide}

    @property
    def has_dates(self) -> bool:
        return self._has("date") or bool(self._spread) or any(Content.DATE in each.contents for each in self._free)

    def complete(self) -> str | None:
        """Returns the first field that no column fits, if there is one."""
        kind, groups = self._schema.kind, self._schema.required
        start = next((group for group in groups if "time" in group), None)
        if start and not self._take_time(start[0]):
            return start[0]
        for name in self._layout.columns.keys() - self._found.keys():  # misspelt
            if not self._take(name):
                return name
        if kind == "counts" and (self._spread or not self._has("entries", "exits")):
            self._take_direction()
        for group in groups:
            if group is start or self._has(*group) or (self._spread and {"count", "trips"} & set(group)):
                continue
            name = "count" if "count" in group and self._has("direction") else group[0]
            if not self._take(name):
                if (kind, name) not in _USUAL_CONSTANTS:
                    return name
                self._constants[name] = _USUAL_CONSTANTS[kind, name]
        if not self._spread and not self._has("count"):
            for name in _WORTH_NAMING.get(kind, ()):
                self._take(name, needs_hint=True)
        if (way := self._found.get("direction")) and Content.DIRECTION in way.contents:
            self._keys |= direction_keys(way.values)
        return None

    def for_each_sheet(self, heads: list[Head]) -> list[dict[str, Any]]:
        """The changes to the layout. Sheets whose names say entry or exit get a block each."""
        change = self._keys | {"columns": self._columns, "constants": self._constants}
        ways = {head.sheet: _direction_of(head.sheet) for head in heads if _direction_of(head.sheet)}
        if ways and "direction" in self._constants and "direction" not in self._layout.constants:
            return [
                change | {"sheet": sheet, "constants": self._constants | {"direction": way}}
                for sheet, way in ways.items()
            ]
        return [change]

    def _take_time(self, name: str) -> bool:
        wide = self._keys["wide"]
        if wide == "days" and self._spread[0].is_day_of_month and not self._has("date"):
            self._constants["date"] = "YYYY-MM"
        if wide == "hours":
            return self._take("date")
        if not self._has(name, "time", "hour"):
            by_the_hour = any(_hinted("hour", each.title) and Content.WHOLE in each.contents for each in self._free)
            has_clock = any(each.contents & _MOMENT for each in self._free)
            clock = (
                name
                if name in ("entry_time", "start") or any(Content.DATE_AND_TIME in each.contents for each in self._free)
                else "time"
            )
            if not self._take("hour" if by_the_hour and not has_clock else clock):
                return self._schema.kind == "weather" and self._take("date")
        found = next(filter(None, map(self._found.get, (name, "time", "hour"))), None)
        if found and Content.DATE_AND_TIME not in found.contents and not wide:
            self._take("date")
        is_open_ended = self._schema.kind in ("counts", "od") and not self._has("hour", "interval_end")
        needs_length = is_open_ended and not self._layout.interval_minutes
        if found and needs_length and Content.BAND not in found.contents:
            has_end = any(each.contents & _MOMENT for each in self._free) and self._take(
                "interval_end", needs_hint=True
            )
            self._keys |= {} if has_end else {"interval_minutes": _step_minutes(found.values)}
        return True

    def _take_direction(self) -> None:
        if ways := {each.direction for each in self._spread if each.direction}:
            self._keys |= direction_keys(ways)
        elif not self._take("direction") and (self._spread or self._has("count")):
            self._constants["direction"] = "entry"

    def _has(self, *names: str) -> bool:
        return any(name in self._found or name in self._constants for name in names)

    def _take(self, name: str, *, needs_hint: bool = False) -> bool:
        if self._has(name):
            return True
        need, written = _NEEDS.get(name, Need(~Content.NOTHING)), str(self._layout.columns.get(name, name))
        fitting = [
            each
            for each in self._free
            if each.contents & (need.fits | need.also_fits if _hinted(name, each.title) else need.fits)
            and (_hinted(name, each.title) or not needs_hint)
            and (Content.DIRECTION not in each.contents or name == "direction")
        ]

        def merit(sample: Sample) -> tuple[bool, bool, bool, bool, float]:
            likeness = SequenceMatcher(None, bare(written), bare(sample.title)).ratio()
            is_id = name != "station_id" and bool(re.search(r"\b(id|no|code|year)\b|번호", _words(sample.title)))
            variety = len(sample.values) if name in ("card", "station", "entries", "count", "trips") else likeness
            return likeness > 0.8, _hinted(name, sample.title), bool(sample.contents & need.fits), not is_id, variety

        if name in ("station", "origin", "destination") and len(fitting) > 1:  # which come up again and again
            fitting = [each for each in fitting if len(each.values) <= max(50, each.rows / 2)] or fitting
        if fitting:
            self._found[name] = best = max(fitting, key=merit)
            self._columns[name] = best.title
            self._free.remove(best)
        return bool(fitting)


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
        if way := _direction_of(value):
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
    return Content.TEXT | (Content.DIRECTION if _direction_of(text) else Content.NOTHING)


def _moment_of(text: str) -> times.Moment:
    split = re.match(times.DATE_AND_TIME, text)
    date, clock = (split["date"], split["time"]) if split else (text, "")
    for read in (
        lambda: times.parse_time_of_day(text),
        lambda: times.parse_time_of_day(clock)._replace(midnight=times.parse_date(date, lambda *_: "dmy").midnight),
        lambda: times.parse_time_of_day(clock)._replace(midnight=times.parse_date(date, lambda *_: "mdy").midnight),
    ):
        with suppress(BadValue, InputError):
            return read()
    return times.Moment()


def _step_minutes(values: tuple[str, ...]) -> int:
    seconds = [moment.seconds for moment in map(_moment_of, values[:200]) if moment.seconds != times.NONE]
    return max(1, int(np.gcd.reduce([times.HOUR, *seconds])) // 60)


def _direction_of(text: str) -> str | None:
    is_entry, is_exit = (bool(re.search(pattern, _words(text))) for pattern in (_ENTRY, _EXIT))
    return None if is_entry == is_exit else "entry" if is_entry else "exit"


def _hinted(name: str, title: str) -> bool:
    return name in _NEEDS and bool(_NEEDS[name].words and re.search(_NEEDS[name].words, _words(title)))


def _words(title: str) -> str:
    return unaccented(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", title))
