"""A file as batches of rows, whose columns are converted one by one while bad rows drop out with their reasons."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.parse.arrays import as_text, view
from odpredict.ingest.parse.columns import KEEP, UNDECODABLE, Schema, printable
from odpredict.ingest.parse.privacy import CardGuard, are_many
from odpredict.ingest.parse.reshape import PART, PART_SEPARATOR, NamedBatch, NoHeader, Shape, stacked
from odpredict.ingest.parse.suggest import explain_lack
from odpredict.ingest.parse.tables import Batch, Head, Table
from odpredict.ingest.parse.values import (
    Ambiguous,
    BadValue,
    StationNames,
    UnknownStation,
    as_id,
    comparable,
    decimal_mark_of,
    is_blank,
    is_total,
    parse_number,
    tidy,
)
from odpredict.settings.files import Layout

T = TypeVar("T")
REMEMBERED = 300_000  # distinct values of one column
HIDDEN = "a value like a card number"
WITH_CARDS, WITH_TOTALS = ("taps", "trips"), ("counts", "od")
_MAY_SAY_TOTAL = ("interval_start", "date", "time", "hour", "direction", "device", PART)
_A_TOTAL = -2  # in place of a station's key


@dataclass
class Reading:
    """One pass over a file. Iterate over it for the rows."""

    tables: Callable[[], Iterator[Table]]
    schema: Schema
    layout: Layout  # the first; each batch of rows has its own
    account: Account = field(default_factory=Account)
    only: np.ndarray | None = None  # the numbers of the rows to read, when retrying
    last_checks: list[Callable[[], None]] = field(default_factory=list, init=False)  # run after the last row

    def __iter__(self) -> Iterator["Rows"]:
        """The next batch is read while this one is converted."""
        batches, shape = self._registers_whole(self._batches()), None
        parsed: dict[str, dict[str, Any]] = {}
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, batches, None)
            while found := coming.result():
                coming = pool.submit(next, batches, None)
                parsed, shape = parsed if found.shape is shape else {}, found.shape
                yield Rows(self, found, parsed)
        for check in self.last_checks:
            check()

    def _batches(self) -> Iterator[NamedBatch]:
        earlier = last = 0  # row numbers run on through sheets and the files of a zip
        for table, shape in self._shapes():
            if shape.head.sheet:
                self.account.sheets[earlier] = printable(shape.head.sheet)
            for batch in table.read(shape.head, shape.read_places):
                batch.numbers += earlier
                batch.unfinished = batch.unfinished and batch.unfinished + earlier
                batch.broken = [(number + earlier, reason) for number, reason in batch.broken]
                last = max([last, *batch.numbers[-1:].tolist(), *(number for number, _ in batch.broken)])
                yield from shape.reshape(batch)
            earlier = last

    def first_batch_again(self, head: Head, places: list[int]) -> Batch | None:
        """With other columns. None if the first table has another header."""
        for table, shape in self._shapes():
            return next(table.read(head, places), None) if shape.head == head else None
        return None

    def _shapes(self) -> Iterator[tuple[Table, Shape]]:
        """A pattern may also match sheets of notes, which have none of the columns."""
        refusal, has_read = None, False
        for table in self.tables():
            try:
                shape = Shape.of(table, self.schema)
            except NoHeader as lack:
                is_pattern = any(mark in str(table.layout.sheet) for mark in "*?")
                if not is_pattern or any(match.places for match in lack.matches):
                    raise explain_lack(table, self.schema, lack.matches) from None
                refusal = refusal or explain_lack(table, self.schema, lack.matches)
                self.account.note(f'The sheet "{printable(table.heads[0].sheet)}" has none of the columns.')
                continue
            has_read = True
            yield table, shape
        if refusal and not has_read:
            raise refusal

    @staticmethod
    def _registers_whole(batches: Iterator[NamedBatch]) -> Iterator[NamedBatch]:
        """A register's next reading may be anywhere in the file."""
        for (layout, _), alike in groupby(batches, lambda named: (named.shape.layout, set(named.columns))):
            yield from [stacked(list(alike))] if layout.cumulative else alike  # noqa: B031


class Rows:
    """`ok` marks the rows that are neither skipped nor rejected so far. Values of the other rows mean nothing."""

    def __init__(self, reading: Reading, named: NamedBatch, parsed: dict[str, dict[str, Any]]) -> None:
        self.reading, self.account, self._parsed = reading, reading.account, parsed
        self.on_unknown_station: Callable[[str], int] | None = None
        self.shape, self.layout, self.kind = named.shape, named.shape.layout, reading.schema.kind
        self.columns, self.titles, self.numbers = named.columns, named.shape.titles, named.batch.numbers
        self.ok = np.ones(len(self.numbers), bool) if reading.only is None else np.isin(self.numbers, reading.only)
        self.account.read += int(self.ok.sum())
        self.account.unfinished_row = named.batch.unfinished or self.account.unfinished_row
        for number, reason in named.batch.broken:
            if reading.only is None or number in reading.only:
                self.account.read += 1
                self.account.reject(np.array([number]), reason)
        self.skip(named.is_filler)
        for title, values in self.layout.keep.items():
            kept = set(map(comparable, values))
            self.skip(self.parse(KEEP + title, lambda text: comparable(text) not in kept, False))  # noqa: B023
        for name in (name for name in _MAY_SAY_TOTAL if name in self and self.kind in WITH_TOTALS):
            says_total = self.parse(name, lambda text: any(map(is_total, text.split(PART_SEPARATOR))), False)
            if (self.ok & ~says_total).any():  # else the totals are all that the file has
                self._skip_totals(name, says_total)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def skip(self, where: np.ndarray) -> None:
        if where.any():
            self.account.skipped += int((where & self.ok).sum())
            self.ok &= ~where

    def reject(self, where: np.ndarray, reason: str) -> None:
        if where.any():
            self.account.reject(self.numbers[where & self.ok], reason)
            self.ok &= ~where

    def text(self, name: str) -> pa.Array:
        return as_text(self.columns[name])

    def parse(self, name: str, parse: Callable[[str], T], otherwise: T, column: pa.Array | None = None) -> np.ndarray:
        """Call `parse` once for each distinct cell. An absent column and a rejected row give `otherwise`.

        `column` is a part of the named one, to be parsed in its place.
        """
        dtype = object if otherwise is None else None
        if name not in self.columns:
            return np.full((len(self.ok), *np.shape(otherwise)), otherwise, dtype)  # type: ignore[call-overload]
        encoded = pc.dictionary_encode(self.columns[name] if column is None else column, null_encoding="encode")
        codes, texts = view(encoded.indices, np.int32), as_text(encoded.dictionary).to_pylist()
        known = self._parsed.setdefault(f"{name} {parse.__qualname__}", {})
        if len(known) > REMEMBERED:
            known.clear()
        values = list(map(known.get, texts))
        faults = {}
        if new := [code for code, value in enumerate(values) if value is None]:
            used = np.zeros(len(texts), bool)
            used[codes[self.ok]] = True
            for code in new:
                values[code] = otherwise
                try:
                    if used[code] and UNDECODABLE in texts[code]:
                        raise BadValue(f"is not {self.layout.encoding} text. Set `encoding` in odpredict.toml")
                    if used[code]:
                        values[code] = known[texts[code]] = parse(texts[code])
                except BadValue as fault:
                    faults[code] = fault
                except Ambiguous as fault:
                    raise InputError(f"{self._quoted(name, texts[code].strip())} {fault}") from None
        if faults:
            self._reject_values(name, codes, texts, faults)
        if isinstance(otherwise, tuple):
            table = np.fromiter(chain.from_iterable(values), np.int64).reshape(-1, len(otherwise))  # type: ignore[arg-type]
            return table.take(codes, axis=0)
        return np.array(values, dtype or np.asarray(otherwise).dtype).take(codes)

    def labels(self, name: str) -> np.ndarray:
        """Trimmed text, or None where blank."""
        return self.parse(name, lambda text: tidy(text) or None, None)

    def choice(self, name: str, choices: dict[str, Any], default: Any = None) -> np.ndarray:
        def chosen(text: str) -> Any:
            if default is not None and is_blank(text):
                return default
            if (word := comparable(text)) not in known:
                raise BadValue(f"is not one of {', '.join(choices)}")
            return known[word]

        known = {comparable(word): value for word, value in choices.items()}
        return self.parse(name, chosen, default)

    def number_reader(self, name: str, high: float, *, whole: bool = False) -> Callable[[str], float]:
        """Reads one cell of a column whose numbers are at most `high`, and usually or never `whole`."""
        separator = self.shape.head.separator if name in self and pa.types.is_string(self.columns[name].type) else ""
        decimal = self.layout.decimal if separator else None
        mark = cache(lambda: decimal_mark_of(self.text(name).unique().to_pylist(), separator))
        return lambda text: parse_number(text, decimal, separator, whole=whole, high=high, column_mark=mark)

    def numbers_in(self, name: str, low: float, high: float, *, whole: bool = False, hint: str = "") -> np.ndarray:
        """NaN where blank."""
        read = self.number_reader(name, high, whole=whole)

        def number(text: str) -> float:
            value = read(text)
            if value < low or value > high or (whole and value % 1 > 0):
                raise BadValue(f"is not a {'whole ' * whole}number from {low:,} to {high:,}{hint}")
            return value

        return self.parse(name, number, np.nan)

    def stations(self, name: str, names: StationNames, *, optional: bool = False) -> np.ndarray:
        """Their keys, and -1 where an optional one is blank."""
        holds_cards = cache(lambda: self._guard.holds_cards(name, names))

        def key(text: str) -> int:
            try:
                return -1 if optional and not text.strip() else names.key(text)
            except UnknownStation:
                if self.kind in WITH_TOTALS and is_total(text, of_stations=True):
                    return _A_TOTAL
                if self.kind in WITH_CARDS and (holds_cards() or self._guard.is_stray_card(name, text.strip())):
                    raise MaybeCard("is not a known station. Check `columns`, or load a stations file") from None
                if self.on_unknown_station is None:
                    raise
                return self.on_unknown_station(as_id(text))

        keys = self.parse(name, key, -1)
        self._skip_totals(name, keys == _A_TOTAL)
        return np.maximum(keys, -1)

    @cached_property
    def _guard(self) -> CardGuard:
        return CardGuard(self.columns, self.layout, self.ok)

    def _skip_totals(self, name: str, where: np.ndarray) -> None:
        if (where & self.ok).any():
            self.account.note(f"Rows whose {printable(self.titles[name])} is a total were skipped.")
            self.skip(where)

    def _quoted(self, name: str, text: str, *, may_be_card: bool = False) -> str:
        """The column's title and the cell, for a message."""
        title = printable(self.titles.get(name, name))
        if may_be_card or (self.kind in WITH_CARDS and self._guard.is_stray_card(name, text)):
            return f"{title} ({HIDDEN})"
        return f'{title} "{printable(text)}"' if text else title

    def _reject_values(self, name: str, codes: np.ndarray, texts: list[str], faults: dict[int, BadValue]) -> None:
        bad = np.flatnonzero(np.isin(codes, list(faults)) & self.ok)
        self.ok[bad] = False
        bad = bad[np.argsort(codes[bad], kind="stable")]
        others = [texts[code] for code, fault in faults.items() if not isinstance(fault, UnknownStation)]
        may_be_cards = self.kind in WITH_CARDS and are_many(others)
        for rows in np.split(bad, np.flatnonzero(np.diff(codes[bad])) + 1):
            text, fault = texts[codes[rows[0]]].strip(), faults[codes[rows[0]]]
            if is_unknown := isinstance(fault, UnknownStation):
                self.account.unknown_names[printable(text)] += len(rows)
            may_be_card = isinstance(fault, MaybeCard) or (may_be_cards and not is_unknown and bool(text))
            reason = f"{self._quoted(name, text, may_be_card=may_be_card)} {fault}"
            unquoted = f"{self._quoted(name, '')} {fault}"
            self.account.reject(self.numbers[rows], reason, unquoted=unquoted, unknown_station=is_unknown)


class MaybeCard(BadValue):
    """A value that must not be shown."""
