"""Finding the header, and in it the columns that a kind of file needs."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from odpredict.errors import InputError
from odpredict.ingest.parse.tables import Head
from odpredict.settings.files import Layout

UNDECODABLE = "\ufffd"
KEEP = "keep "  # the prefix under which the columns of a layout's filter are read
_PLAIN = str.maketrans("‘’“”‐‑–—", "''\"\"----", "\u200b\ufeff")
_STROKED = str.maketrans("øłđħı", "oldhi")
_DATE_PARTS = ("year", "month", "day")
_FROM_TITLES = {None: (), "hours": ("count", "trips", "time"), "days": ("count", "trips", "date")}
_SHAREABLE = ("direction", "device", "record_id")  # these may be read from a column that is also another field


@dataclass(frozen=True)
class Schema:
    kind: str
    fields: tuple[str, ...]
    required: tuple[tuple[str, ...], ...]  # one of each
    also_named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


class Match(NamedTuple):
    """What one row gives, if it is the header."""

    head: Head
    places: dict[str, tuple[int, ...]]  # of each field's columns
    lacking: list[tuple[str, ...]]  # the groups of fields of which it needs one and has none
    repeated: list[int]  # columns whose title fits one field


def fold(text: str) -> str:
    """Without differences of letter case, width, spacing and typography."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN)
    return " ".join(plain.casefold().split())


def unaccented(text: str) -> str:
    """Folded, and without the accents of Latin, Greek and Cyrillic letters."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", fold(text)))
    return unicodedata.normalize("NFC", letters).translate(_STROKED)


def bare(name: str) -> str:
    return re.sub(r"[^\w\0]|_", "", unaccented(name)) or name.strip()


def named_columns(layout: Layout) -> dict[str, tuple[str, ...]]:
    """The titles that the layout gives for each field, and for its filter."""
    given = layout.columns | {KEEP + name: name for name in layout.keep}
    return {name: (titles,) if isinstance(titles, str) else titles for name, titles in given.items()}


def match_heads(heads: list[Head], schema: Schema, layout: Layout) -> list[Match]:
    if not any(cell.strip() for head in heads for cell in head.cells):
        raise InputError("it is empty. Load a file with a header and rows.")
    if layout.header and heads[0].line:
        heads = [_given_header(heads, list(layout.header))]
    given = named_columns(layout)
    supplied = {*layout.constants, *_FROM_TITLES[layout.wide]}
    taken = {bare(title) for name in layout.columns if name not in _SHAREABLE for title in given[name]}
    # Each field's ways to be written, and each way's columns.
    wanted: dict[str, list[tuple[str, ...]]] = {
        name: [(title,) for title in (name, *schema.also_named.get(name, ())) if bare(title) not in taken]
        for name in schema.fields
        if name not in supplied
    }
    if "date" in wanted and not taken & set(_DATE_PARTS):
        wanted["date"].append(_DATE_PARTS)
    wanted |= {name: [titles] for name, titles in given.items()}
    needed = [*schema.required, *([("date",), ("interval_start", "time", "hour")] if layout.wide else [])]
    required = [*((name,) for name in given), *(group for group in needed if not supplied & set(group))]
    return [_match(head, wanted, required) for head in heads]


def _given_header(heads: list[Head], names: list[str]) -> Head:
    """The rows begin at the first that is as wide as the header, or below it if that is a header after all."""
    fitting = next((head for head in heads if len(head.cells) >= len(names)), None)
    if fitting is None:
        widest = max(len(head.cells) for head in heads)
        raise InputError(f"its rows have {widest} cells, but `header` names {len(names)}. Correct that setting.")
    is_header = list(map(bare, fitting.cells[: len(names)])) == list(map(bare, names))
    return fitting._replace(line=fitting.line - (not is_header), cells=names + [""] * (len(fitting.cells) - len(names)))


def _match(head: Head, wanted: Mapping[str, list[tuple[str, ...]]], required: list[tuple[str, ...]]) -> Match:
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, cell in enumerate(head.cells):
        exact.setdefault(cell, []).append(place)
        loose.setdefault(bare(cell), []).append(place)
    places: dict[str, tuple[int, ...]] = {}
    repeated: list[int] = []
    for name, ways in wanted.items():
        for titles in ways:
            fitting = [exact.get(title) or loose.get(bare(title), []) for title in titles]
            if all(fitting):
                places[name] = tuple(each[0] for each in fitting)
                repeated = repeated or next((each for each in fitting if len(each) > 1), [])
                break
    return Match(head, places, [group for group in required if not places.keys() & group], repeated)


def printable(text: str, longest: int = 60) -> str:
    """A cell's text, fit for a one-line message."""
    shown = "".join(character if character.isprintable() else " " for character in text[:longest])
    return shown + "…" * (len(text) > longest)
