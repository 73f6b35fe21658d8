"""Finding the header, and in it the columns that a kind of file needs."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

from odpredict.errors import InputError
from odpredict.ingest.parse.tables import Head
from odpredict.settings.base import nearest
from odpredict.settings.files import Layout

UNDECODABLE = "\ufffd"
_PLAIN = str.maketrans("‘’“”‐‑–—", "''\"\"----", "\u200b\ufeff")
KEEP = "keep "  # the prefix under which the columns of a layout's filter are read


@dataclass(frozen=True)
class Schema:
    kind: str
    fields: tuple[str, ...]
    required: tuple[tuple[str, ...], ...]  # one of each
    also_named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def fold(text: str) -> str:
    """Without differences of letter case, width, spacing and typography."""
    plain = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN)
    return " ".join(plain.casefold().split())


def _bare(name: str) -> str:
    return re.sub(r"[^\w\0]|_", "", fold(name)) or name.strip()


def find_columns(heads: list[Head], schema: Schema, layout: Layout) -> tuple[Head, dict[str, int]]:
    """The header, and the place of each field that the file has."""
    if not any(cell.strip() for head in heads for cell in head.cells):
        raise InputError("it is empty. Load a file with a header and rows.")
    if layout.header and heads[0].line:
        heads = [_given_header(heads, list(layout.header))]
    given = layout.columns | {KEEP + name: name for name in layout.keep}
    taken = {_bare(name) for name in layout.columns.values()}
    wanted = {
        name: [each for each in (name, *schema.also_named.get(name, ())) if _bare(each) not in taken]
        for name in schema.fields
    } | {name: [column] for name, column in given.items()}
    required = [*((name,) for name in given), *schema.required]
    readings = [(head, _match(head, wanted)) for head in heads]
    complete = [(head, found) for head, found in readings if all(found.keys() & set(group) for group in required)]
    if not complete:
        head, found = max(readings, key=lambda reading: (len(reading[1]), len(reading[0].cells)))
        lacking = next(group[0] for group in required if not found.keys() & set(group))
        raise InputError(_explain(head, lacking, given, schema.kind, layout))
    if len(sheets := {head.sheet: None for head, _ in complete}) > 1:
        raise InputError(
            f"the sheets {', '.join(sheets)} all hold {schema.kind}. "
            f'Pick one in odpredict.toml: [files.{schema.kind}] sheet = "{complete[0][0].sheet}"'
        )
    head, found = complete[0]
    for places in found.values():
        if len(places) > 1:
            raise InputError(f'it has {len(places)} columns named "{head.cells[places[0]]}". Rename all but one.')
    return head, {name: places[0] for name, places in found.items()}


def _given_header(heads: list[Head], names: list[str]) -> Head:
    """The rows begin at the first that is as wide as the header, or below it if that is a header after all."""
    fitting = next((head for head in heads if len(head.cells) >= len(names)), None)
    if fitting is None:
        widest = max(len(head.cells) for head in heads)
        raise InputError(f"its rows have {widest} cells, but `header` names {len(names)}. Correct that setting.")
    is_header = list(map(_bare, fitting.cells[: len(names)])) == list(map(_bare, names))
    return fitting._replace(line=fitting.line - (not is_header), cells=names + [""] * (len(fitting.cells) - len(names)))


def _match(head: Head, wanted: Mapping[str, list[str]]) -> dict[str, list[int]]:
    exact: dict[str, list[int]] = {}
    bare: dict[str, list[int]] = {}
    for place, cell in enumerate(head.cells):
        exact.setdefault(cell, []).append(place)
        bare.setdefault(_bare(cell), []).append(place)
    found = {
        name: next((places for each in spellings if (places := exact.get(each) or bare.get(_bare(each)))), None)
        for name, spellings in wanted.items()
    }
    return {name: places for name, places in found.items() if places}


def _explain(head: Head, lacking: str, given: Mapping[str, str], kind: str, layout: Layout) -> str:
    problem, section = f'no column "{given.get(lacking, lacking)}".', f"in odpredict.toml: [files.{kind}]"
    cells = [cell.strip() for cell in head.cells if cell.strip()]
    if any(UNDECODABLE in cell or "\0" in cell for cell in cells):
        return f'{problem} The file is not {layout.encoding} text. Name its encoding {section} encoding = "..."'
    if kind in ("taps", "trips") and any(re.search(r"\d{4}|\d[:/.-]\d", cell) for cell in cells):
        # Such a row is not shown, as it may hold a card number.
        return f'{problem} The file seems to have no header row. Name its columns {section} header = ["...", "..."]'
    shown = ", ".join(printable(cell) for cell in cells[:40])
    if lacking in given:
        return f"{problem} The file has: {shown}. Correct its name {section}"
    hint = printable(nearest(lacking, cells))
    return f'{problem} The file has: {shown}. Name it {section} columns = {{ {lacking} = "{hint}" }}'


def printable(text: str, longest: int = 60) -> str:
    """A cell's text, fit for a one-line message."""
    shown = "".join(character if character.isprintable() else " " for character in text[:longest])
    return shown + "…" * (len(text) > longest)
