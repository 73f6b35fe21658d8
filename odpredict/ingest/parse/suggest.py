"""Working out, from a file's titles and values, the settings that it lacks."""

import re
from difflib import SequenceMatcher
from typing import Any

from odpredict.errors import InputError
from odpredict.ingest.parse.advice import advise
from odpredict.ingest.parse.columns import UNDECODABLE, Match, Schema, bare, named_columns, printable
from odpredict.ingest.parse.samples import (
    MOMENT,
    NEEDS,
    Content,
    Need,
    Sample,
    direction_keys,
    direction_of,
    hinted,
    samples_of,
    step_minutes,
    words_of,
)
from odpredict.ingest.parse.tables import Head, Table
from odpredict.ingest.parse.wide import Spread, spread_columns
from odpredict.settings.base import nearest
from odpredict.settings.files import Layout

DAILY = "it has daily totals, which cannot tell the hours apart. Get counts by the hour or finer."
FEWEST_SPREAD = 3  # titles that are hours or days, for a table to look wide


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
        ways = {head.sheet: direction_of(head.sheet) for head in heads if direction_of(head.sheet)}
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
            by_the_hour = any(hinted("hour", each.title) and Content.WHOLE in each.contents for each in self._free)
            has_clock = any(each.contents & MOMENT for each in self._free)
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
            has_end = any(each.contents & MOMENT for each in self._free) and self._take("interval_end", needs_hint=True)
            self._keys |= {} if has_end else {"interval_minutes": step_minutes(found.values)}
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
        need, written = NEEDS.get(name, Need(~Content.NOTHING)), str(self._layout.columns.get(name, name))
        fitting = [
            each
            for each in self._free
            if each.contents & (need.fits | need.also_fits if hinted(name, each.title) else need.fits)
            and (hinted(name, each.title) or not needs_hint)
            and (Content.DIRECTION not in each.contents or name == "direction")
        ]

        def merit(sample: Sample) -> tuple[float, ...]:
            likeness = SequenceMatcher(None, bare(written), bare(sample.title)).ratio()
            is_id = name != "station_id" and bool(re.search(r"\b(id|no|code|year)\b|번호", words_of(sample.title)))
            variety = len(sample.values) if name in ("card", "station", "entries", "count", "trips") else likeness
            fits, leads = bool(sample.contents & need.fits), hinted(name, words_of(sample.title).partition(" ")[0])
            return likeness > 0.8, hinted(name, sample.title), fits, not is_id, leads, variety

        if name in ("station", "origin", "destination") and len(fitting) > 1:  # which come up again and again
            fitting = [each for each in fitting if len(each.values) <= max(50, each.rows / 2)] or fitting
        if fitting:
            self._found[name] = best = max(fitting, key=merit)
            self._columns[name] = best.title
            self._free.remove(best)
        return bool(fitting)
