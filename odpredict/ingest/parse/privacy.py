"""Keeping card numbers out of messages and stations, when a shifted or wrongly named column puts them elsewhere."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from string import digits

import numpy as np
import pyarrow as pa

from odpredict.ingest import limits
from odpredict.ingest.parse.arrays import as_text
from odpredict.ingest.parse.values import StationNames
from odpredict.settings.files import Layout

MANY = 12  # distinct values
_OTHER_END = {"origin": "destination", "destination": "origin"}
_DATE_OR_TIME = re.compile(r"\d{1,4}[/.-]\d\d?[/.-]\d{1,4}(?!\d)|\(?\d\d?:\d\d")


class CardGuard:
    """Judges the cells of one batch of taps or trips. A station comes up again and again, and a card does not."""

    def __init__(self, columns: dict[str, pa.Array], layout: Layout, ok: np.ndarray) -> None:
        self._columns, self._layout, self._ok = columns, layout, ok.copy()
        self._counted: dict[str, Counter[str]] = {}

    def holds_cards(self, name: str, stations: StationNames) -> bool:
        """Whether the unknown values of a column of stations are too many to be stations."""
        cells = self._cells(name)
        if len(cells) > limits.STATIONS:
            return True
        unknown = [text for text in cells if text not in stations]
        if "card" in self._layout.constants:
            return False
        others = self._cells(_OTHER_END.get(name, "card"))
        is_swapped = name == "station" and len(unknown) == len(cells) and _are_ids(unknown, 1)
        if is_swapped and others and all(text in stations for text in others):
            return True
        if not are_many(unknown) or len(unknown) <= len(others):
            return False
        if _are_ids(unknown, 3) and not _are_ids([*unknown, *others], 3):
            return True
        has_fewer_cards = name == "station" and len(others) > 1 and not self._layout.shared_cards
        seldom_repeat = len(unknown) > max(2 * len(others), min(cells.total() / 5, 500))
        return has_fewer_cards or seldom_repeat

    def is_stray_card(self, name: str, text: str) -> bool:
        """Whether one cell is written like a card, and unlike the stations around it."""
        lengths, alphabet = self._card_form
        is_like_a_card = not _DATE_OR_TIME.match(text) and any(
            (len(word) in lengths and set(word) <= alphabet)
            or sum(map(str.isdigit, word)) >= 7
            or re.fullmatch(r"(?=.*\d)[0-9a-f]{8,}", word, re.IGNORECASE)
            for word in (text, *re.findall(r"\w+", text))
        )
        return is_like_a_card and not self._is_usual_station(name, text)

    def _is_usual_station(self, name: str, text: str) -> bool:
        if name in _OTHER_END:
            columns = [self._cells(end) for end in _OTHER_END]
        elif name == "station" and len(self._cells("card")) > len(self._cells(name)):
            columns = [self._cells(name)]
        else:
            return False
        return all(
            cells[text] >= MANY
            or 2 * sum(rows for cell, rows in cells.items() if len(cell) == len(text)) > cells.total()
            for cells in columns
        )

    def _cells(self, name: str) -> Counter[str]:
        """How often each text occurs in the rows that count."""
        if name not in self._counted:
            column = as_text(self._columns[name]) if name in self._columns else pa.array([""] * len(self._ok))
            texts, rows = (part.to_pylist() for part in column.filter(self._ok).value_counts().flatten())
            self._counted[name] = Counter(
                {text.strip(): n for text, n in zip(texts, rows, strict=True) if text.strip()}
            )
        return self._counted[name]

    @cached_property
    def _card_form(self) -> tuple[set[int], set[str]]:
        column = as_text(self._columns["card"][:500]).to_pylist() if "card" in self._columns else []
        cards = [card.strip() for card in column if len(card.strip()) >= 5]
        alphabet = set("".join(cards))
        return set(map(len, cards)), alphabet | (set(digits) if alphabet & set(digits) else set())


def are_many(texts: Collection[str]) -> bool:
    """Whether there are too many of these values for mere slips. Dates and times do not count."""
    others = [text.strip() for text in texts if not _DATE_OR_TIME.match(text.strip())]
    return len(others) >= MANY or _are_ids(others, 3)


def _are_ids(texts: Collection[str], fewest: int) -> bool:
    return (
        len(texts) >= fewest
        and len(set(map(len, texts))) == 1
        and all(re.fullmatch(r"[\w-]{7,}", each) for each in texts)
    )
