"""The one step from a table as it is laid out to one row for each record, under our names for the columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.errors import InputError
from odpredict.ingest.parse import arrays
from odpredict.ingest.parse.advice import advise
from odpredict.ingest.parse.columns import KEEP, Match, Schema, bare, fold, match_heads, printable
from odpredict.ingest.parse.tables import Batch, Head, Table
from odpredict.ingest.parse.wide import Spread, spread_columns
from odpredict.settings.files import Layout

PART = "part"  # the field of the columns that plainly split a count, where no device is named
PART_SEPARATOR = "\x1f"  # between the parts of a device or a record's id
CELLS_AT_ONCE = 500_000
_PART_TITLES = re.compile(
    r"(line|route|routeorline|gate|turnstile|entrance|fareclass|faretype|tickettype|linea|linha|ligne|호선|线路|路線)"
    r"(id|no|name|code|category)?"
)
_GATE_TITLES = re.compile("gate|turnstile|entrance")
_FOOTERS = {"total", "totals", "total:", "grand total", "total general", "合计", "总计", "合計", "합계"}
_JOINED_BY = {"date": "-", "time": ":"}
_COUNTS = ("entries", "exits", "count", "trips")
# A code for an unknown value, such as 0 or 99, may well be a real hour or station.
_NEVER_CODED = ("date", "time", "hour", "interval_start", "start", "station", "station_id", "direction")


@dataclass
class NamedBatch:
    batch: Batch  # for its row numbers and broken rows
    columns: dict[str, pa.Array]  # by our name for each
    is_filler: np.ndarray  # a repeated header or a footer
    shape: "Shape"


class NoHeader(Exception):
    """No row has all the columns that are needed."""

    def __init__(self, matches: list[Match]) -> None:
        super().__init__()  # without the rows, which a traceback would show
        self.matches = matches


@dataclass
class Shape:
    """Where one table has what."""

    schema: Schema
    layout: Layout
    head: Head
    places: dict[str, tuple[int, ...]]
    spread: list[Spread] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, schema: Schema) -> "Shape":
        layout, matches = table.layout, match_heads(table.heads, schema, table.layout)
        shapes = {}  # the first for each sheet
        for match in matches:
            if match.lacking or match.head.sheet in shapes:
                continue
            shape = cls(schema, layout, match.head, _without_rivals(match.places, layout))
            shape.spread = spread_columns(shape.other_titles, layout) if layout.wide else []
            if shape._is_complete:
                shape._add_parts()
                shapes[match.head.sheet] = shape
                if match.repeated:
                    title = printable(match.head.cells[match.repeated[0]])
                    raise InputError(f'it has {len(match.repeated)} columns named "{title}". Rename all but one.')
        if not shapes:
            raise NoHeader(matches)
        if len(shapes) > 1:
            problem = f"the sheets {', '.join(map(printable, shapes))} all hold {schema.kind}. Name one, or a pattern."
            raise advise(problem, schema.kind, layout, {"sheet": "*"})
        return next(iter(shapes.values()))

    @property
    def _is_complete(self) -> bool:
        fields = {*self.places, *self.layout.constants}
        if self.layout.wide and not self.spread:
            return False
        if self.layout.wide == "days" and self.spread[0].is_day_of_month and "date" not in fields:
            return False
        needs_direction = self.schema.kind == "counts" and (bool(self.layout.wide) or "count" in fields)
        return not needs_direction or "direction" in fields or any(each.direction for each in self.spread)

    def _add_parts(self) -> None:
        parts = tuple(place for place, title in self.other_titles.items() if _PART_TITLES.fullmatch(bare(title)))
        if parts and self.schema.kind in ("counts", "od") and "device" not in self.places:
            self.places[PART] = parts

    @property
    def has_gates(self) -> bool:
        """Whether its parts are gates. A line may be a mere label of the station, which a correction spells anew."""
        return any(_GATE_TITLES.match(bare(self.head.cells[place])) for place in self.places.get(PART, ()))

    @property
    def titles(self) -> dict[str, str]:
        """The file's name for each field, or ours where it has none."""
        named = {name: " ".join(self.head.cells[at].strip() for at in places) for name, places in self.places.items()}
        return {name: name for name in self.schema.fields} | named

    @property
    def read_places(self) -> list[int]:
        return sorted({at for places in self.places.values() for at in places} | {each.place for each in self.spread})

    @property
    def other_titles(self) -> dict[int, str]:
        """Those of the columns that are not read, by their place."""
        used = set(self.read_places)
        return {place: title for place, title in enumerate(self.head.cells) if place not in used and title.strip()}

    def reshape(self, batch: Batch) -> Iterator[NamedBatch]:
        """`batch` has the columns of `read_places`."""
        cells = {place: arrays.plain(column) for place, column in zip(self.read_places, batch.columns, strict=True)}
        if (is_empty := _all_equal(cells, dict.fromkeys(cells, ""), len(batch.numbers))).any():
            cells = {place: column.filter(~is_empty) for place, column in cells.items()}
            batch = replace(batch, numbers=batch.numbers[~is_empty])
        is_filler = self._filler(cells, len(batch.numbers))
        columns = {name: _join(name, [cells[at] for at in places]) for name, places in self.places.items()}
        for name, text in self.layout.constants.items():
            columns[name] = arrays.lookup([text], np.zeros(len(batch.numbers)))
        named = NamedBatch(batch, columns, is_filler, self)
        for each in self._melt(named, cells) if self.spread else [named]:
            for name in each.columns if self.layout.missing else ():
                if name not in (*_NEVER_CODED, "device", PART) and not name.startswith(KEEP):
                    each.columns[name] = _without_codes(each.columns[name], self.layout.missing)
            yield each

    def _filler(self, cells: dict[int, pa.Array], length: int) -> np.ndarray:
        """The header again, where files were joined, and a last row of totals or a mere rule."""
        is_filler = _all_equal(cells, {place: self.head.cells[place].strip() for place in cells}, length)
        if length:
            last = {place: fold(arrays.as_text(column[-1:])[0].as_py()) for place, column in cells.items()}
            labels = [last[at] for name, places in self.places.items() if name not in _COUNTS for at in places]
            is_sparse = "" in last.values() or self.schema.kind in ("stations", "weather")
            has_total = bool(_FOOTERS & set(last.values()))
            is_filler[-1] |= (is_sparse and has_total) or not any(map(str.isalnum, "".join(labels or last.values())))
        return is_filler

    def _melt(self, wide: NamedBatch, cells: dict[int, pa.Array]) -> Iterator[NamedBatch]:
        """A row for each cell that is not empty."""
        keys = {
            name: pc.dictionary_encode(column) if pa.types.is_string(column.type) else column
            for name, column in wide.columns.items()
        }
        batch, step = wide.batch, max(1, CELLS_AT_ONCE // len(self.spread))
        for top in range(0, max(1, len(batch.numbers)), step):
            counts = arrays.joined([cells[each.place][top : top + step] for each in self.spread])
            is_filled = ~arrays.blank(counts).reshape(len(self.spread), -1)
            row, column = np.nonzero(is_filled.T)
            columns = {name: key.take(top + row) for name, key in keys.items()}
            columns["trips" if self.schema.kind == "od" else "count"] = counts.take(column * is_filled.shape[1] + row)
            titles = arrays.lookup([each.time for each in self.spread], column)
            if self.layout.wide == "hours":
                columns["time"] = titles
            else:
                columns["date"] = _join("date", [columns["date"], titles]) if self.spread[0].is_day_of_month else titles
            if self.spread[0].direction:
                columns["direction"] = arrays.lookup([each.direction for each in self.spread], column)
            part = Batch(batch.numbers[top + row], [], batch.unfinished, [] if top else batch.broken)
            yield NamedBatch(part, columns, wide.is_filler[top + row], self)


def stacked(batches: list[NamedBatch]) -> NamedBatch:
    """Batches with the same fields, as one."""
    parts = [each.batch for each in batches]
    broken = [row for part in parts for row in part.broken]
    batch = Batch(np.concatenate([part.numbers for part in parts]), [], parts[-1].unfinished, broken)
    columns = {name: arrays.joined([each.columns[name] for each in batches]) for name in batches[0].columns}
    return NamedBatch(batch, columns, np.concatenate([each.is_filler for each in batches]), batches[0].shape)


def _without_rivals(places: dict[str, tuple[int, ...]], layout: Layout) -> dict[str, tuple[int, ...]]:
    """Drops the columns that only happen to have one of our names, such as a row's total beside its hours."""
    unwanted: tuple[str, ...] = ()
    if layout.wide:
        unwanted = (*_COUNTS, "interval_start", "interval_end", "hour") if layout.wide == "hours" else _COUNTS
    elif "count" in layout.columns:
        unwanted = ("entries", "exits")
    elif places.keys() & {"entries", "exits"}:
        unwanted = ("count", "direction")
    return {name: each for name, each in places.items() if name not in unwanted}


def _join(name: str, parts: list[pa.Array]) -> pa.Array:
    if len(parts) == 1:
        return parts[0]
    texts = [pc.utf8_trim_whitespace(arrays.as_text(part)) for part in parts]
    if name in _JOINED_BY:
        texts = [pc.replace_substring_regex(text, r"[.,]0+$", "") for text in texts]
    separator = _JOINED_BY.get(name, PART_SEPARATOR)
    whole = pc.binary_join_element_wise(*texts, separator)
    return pc.if_else(pc.equal(whole, separator * (len(parts) - 1)), "", whole)


def _without_codes(column: pa.Array, codes: tuple[str, ...]) -> pa.Array:
    """-1 also stands for -1.0, and <50 for < 50."""
    spellings = []
    for code in codes:
        number = re.fullmatch(r"([+-]?\d+)(?:[.,](\d*?)0*)?", code.strip())
        if number:
            spellings.append(
                re.escape(number[1]).replace(r"\-", "[-−]") + (f"[.,]{number[2]}0*" if number[2] else "([.,]0*)?")
            )
        else:
            spellings.append(" *".join(map(re.escape, "".join(code.split()))))
    is_coded = pc.match_substring_regex(arrays.as_text(column), rf"^\s*({'|'.join(spellings)})\s*$", ignore_case=True)
    if pa.types.is_dictionary(column.type):
        column = arrays.as_text(column)
    return pc.if_else(is_coded, "" if pa.types.is_string(column.type) else None, column)


def _all_equal(cells: dict[int, pa.Array], texts: dict[int, str], length: int) -> np.ndarray:
    equal = np.ones(length, bool)
    for place, column in cells.items():
        if not texts[place]:
            equal &= arrays.blank(column)
        else:
            equal &= pa.types.is_string(column.type) and arrays.mask(pc.equal(column, texts[place]))
        if not equal.any():
            break
    return equal
