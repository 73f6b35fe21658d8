"""A file as batches of rows, whose columns are converted one by one while bad rows drop out with their reasons."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from string import digits
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odpredict.errors import InputError
from odpredict.ingest.account import Account
from odpredict.ingest.parse.columns import KEEP, UNDECODABLE, Schema, find_columns, fold, printable
from odpredict.ingest.parse.tables import Batch, Table
from odpredict.ingest.parse.values import (
    BadValue,
    StationNames,
    UnknownStation,
    as_id,
    comparable,
    is_blank,
    parse_number,
    tidy,
)
from odpredict.settings.files import Layout

T = TypeVar("T")
REMEMBERED = 300_000  # distinct values of one column
TOTALS = {"total", "totals", "total:", "grand total", "合计", "总计"}
HIDDEN = "a value like a card number"


@dataclass
class Reading:
    """One pass over a file. Iterate over it for the rows."""

    tables: Callable[[], Iterator[Table]]
    schema: Schema
    layout: Layout
    account: Account = field(default_factory=Account)
    only: np.ndarray | None = None  # the numbers of the rows to read, when retrying
    parsed: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __iter__(self) -> Iterator["Rows"]:
        """The next batch is read while this one is converted."""
        batches = self._batches()
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, batches, None)
            while found := coming.result():
                coming = pool.submit(next, batches, None)
                yield Rows(self, found)

    def _batches(self) -> Iterator["NamedBatch"]:
        earlier = last = 0  # row numbers run on through the files of a zip
        for table in self.tables():
            head, places = find_columns(table.heads, self.schema, self.layout)
            distinct = sorted(set(places.values()))
            titles = {name: head.cells[place].strip() for name, place in places.items()}
            for batch in table.read(head, distinct):
                batch.numbers += earlier
                batch.unfinished = batch.unfinished and batch.unfinished + earlier
                batch.broken = [(number + earlier, reason) for number, reason in batch.broken]
                last = max([last, *batch.numbers[-1:].tolist(), *(number for number, _ in batch.broken)])
                columns = {name: _plain(batch.columns[distinct.index(place)]) for name, place in places.items()}
                yield NamedBatch(batch, columns, titles, head.separator)
            earlier = last


class NamedBatch(NamedTuple):
    batch: Batch
    columns: dict[str, pa.Array]  # by our name for each
    titles: dict[str, str]  # the file's name for each
    separator: str


class Rows:
    """`ok` marks the rows that are neither skipped nor rejected so far. Values of the other rows mean nothing."""

    def __init__(self, reading: Reading, named: NamedBatch) -> None:
        self.reading, self.layout, self.account = reading, reading.layout, reading.account
        self.on_unknown_station: Callable[[str], int] | None = None
        batch, self.columns, self.titles, self.separator = named
        self.numbers = batch.numbers
        self.ok = ~self._all_equal(dict.fromkeys(self.columns, ""))
        if reading.only is not None:
            self.ok &= np.isin(self.numbers, reading.only)
        self.account.read += int(self.ok.sum())
        self.account.unfinished_row = batch.unfinished or self.account.unfinished_row
        for number, reason in batch.broken:
            if reading.only is None or number in reading.only:
                self.account.read += 1
                self.account.reject(np.array([number]), reason)
        self.skip(self._all_equal(self.titles))  # the header again, where files were joined
        self._skip_footer()
        for title, values in self.layout.keep.items():
            kept = set(map(comparable, values))
            self.skip(self.parse(KEEP + title, lambda text: comparable(text) not in kept, False))  # noqa: B023

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def skip(self, where: np.ndarray) -> None:
        self.account.skipped += int((where & self.ok).sum())
        self.ok &= ~where

    def reject(self, where: np.ndarray, reason: str) -> None:
        self.account.reject(self.numbers[where & self.ok], reason)
        self.ok &= ~where

    def text(self, name: str) -> pa.Array:
        return _as_text(self.columns[name])

    def parse(self, name: str, parse: Callable[[str], T], otherwise: T, column: pa.Array | None = None) -> np.ndarray:
        """Call `parse` once for each distinct cell. An absent column and a rejected row give `otherwise`.

        `column` is a part of the named one, to be parsed in its place.
        """
        dtype = object if otherwise is None else None
        if name not in self.columns:
            return np.full((len(self.ok), *np.shape(otherwise)), otherwise, dtype)  # type: ignore[call-overload]
        encoded = pc.dictionary_encode(self.columns[name] if column is None else column, null_encoding="encode")
        codes, texts = view(encoded.indices, np.int32), _as_text(encoded.dictionary).to_pylist()
        known = self.reading.parsed.setdefault(f"{name} {parse.__qualname__}", {})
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

    def numbers_in(self, name: str, low: float, high: float, *, whole: bool = False, hint: str = "") -> np.ndarray:
        """NaN where blank."""

        def number(text: str) -> float:
            is_typed = not pa.types.is_string(self.columns[name].type) or not self.separator
            value = parse_number(
                text, None if is_typed else self.layout.decimal, self.separator, whole=whole, high=high
            )
            if value < low or value > high or (whole and value % 1 > 0):
                raise BadValue(f"is not a {'whole ' * whole}number from {low:,} to {high:,}{hint}")
            return value

        return self.parse(name, number, np.nan)

    def stations(self, name: str, names: StationNames, *, optional: bool = False) -> np.ndarray:
        """Their keys, and -1 where an optional one is blank."""

        def key(text: str) -> int:
            try:
                return -1 if optional and not text.strip() else names.key(text)
            except UnknownStation:
                if self.on_unknown_station is None or self.looks_like_a_card(text):
                    raise
                return self.on_unknown_station(as_id(text))

        return self.parse(name, key, -1)

    def looks_like_a_card(self, text: str) -> bool:
        """A shifted or wrongly named column can put card numbers anywhere."""
        if self.reading.schema.kind != "taps":
            return False
        lengths, alphabet = self._card_form
        return any(
            (len(word) in lengths and set(word) <= alphabet) or sum(map(str.isdigit, word)) >= 8
            for word in (text.strip(), *re.findall(r"\w+", text))
            if not re.match(r"\d+[/.-]\d+[/.-]\d+[ T]\d+:", word)
        )

    @cached_property
    def _card_form(self) -> tuple[set[int], set[str]]:
        cards = [card.strip() for card in self.text("card")[:500].to_pylist() if len(card.strip()) >= 5]
        alphabet = set("".join(cards))
        return set(map(len, cards)), alphabet | (set(digits) if alphabet & set(digits) else set())

    def _skip_footer(self) -> None:
        """A last row of totals, or a mere rule."""
        for last in np.flatnonzero(self.ok)[-1:].tolist():
            cells = {fold(_as_text(column[last : last + 1])[0].as_py()) for column in self.columns.values()}
            is_sparse = "" in cells or self.reading.schema.kind in ("stations", "weather")
            if (is_sparse and cells & TOTALS) or not any(map(str.isalnum, "".join(cells))):
                self.skip(self.numbers == self.numbers[last])

    def _reject_values(self, name: str, codes: np.ndarray, texts: list[str], faults: dict[int, BadValue]) -> None:
        bad = np.flatnonzero(np.isin(codes, list(faults)) & self.ok)
        bad = bad[np.argsort(codes[bad], kind="stable")]
        for rows in np.split(bad, np.flatnonzero(np.diff(codes[bad])) + 1):
            text, fault = texts[codes[rows[0]]].strip(), faults[codes[rows[0]]]
            shown = HIDDEN if self.looks_like_a_card(text) else printable(text)
            if isinstance(fault, UnknownStation):
                self.account.unknown_names[shown] += len(rows)
            cell = "" if not text else f"({shown}) " if shown == HIDDEN else f'"{shown}" '
            reason = f"{printable(self.titles[name])} {cell}{fault}"
            self.account.reject(self.numbers[rows], reason, unknown_station=isinstance(fault, UnknownStation))
        self.ok[bad] = False

    def _all_equal(self, texts: dict[str, str]) -> np.ndarray:
        equal = np.ones(len(self.numbers), bool)
        for name, text in texts.items():
            column = self.columns[name]
            if pa.types.is_string(column.type):
                found = pc.equal(pc.ascii_trim_whitespace(column), text) if not text else pc.equal(column, text)
            else:
                found = column.is_null() if not text else pa.repeat(False, len(column))
            equal &= mask(found)
            if not equal.any():
                break
        return equal


def view(array: pa.Array, dtype: type) -> np.ndarray:
    """The values of a fixed-width array, without a copy. What lies under a null is undefined."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def mask(array: pa.Array) -> np.ndarray:
    return view(array.cast(pa.uint8()), np.bool_)


def _plain(column: pa.Array) -> pa.Array:
    """Numbers and times stay as they are, and the rest becomes text without nulls."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    stays = (pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp)
    return column if any(is_of_type(column.type) for is_of_type in stays) else _as_text(column)


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):  # whole numbers, without an exponent
            column = column.cast(pa.int64())
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(f"it has a column of the type {column.type}. Save that column as text.") from None
    return text.fill_null("") if text.null_count else text
