"""Telling entries from exits."""

import re

import numpy as np

from odpredict.ingest.parse.rows import Rows
from odpredict.ingest.parse.values import BadValue, comparable, is_blank

EXIT, ENTRY, NEITHER = 0, 1, 2
_TIDES_ENTRY, _TIDES_EXIT = ("Enter", "Transfer entrance"), ("Exit", "Transfer exit")
_TIDES_OTHER = (
    "Unknown action type",
    "Purchase",
    "Add",
    "New",
    "Capture",
    "Extend",
    "Combine",
    "Void",
    "Activate",
    "Adjust",
    "Other",
)


def read_directions(rows: Rows) -> np.ndarray:
    layout = rows.layout
    is_tides = re.sub("[^a-z]", "", rows.titles["direction"].lower()) == "fareaction"
    listed: dict[int, tuple[str, ...]]
    if is_tides and not {"entry", "exit"} & layout.model_fields_set:
        listed = {ENTRY: _TIDES_ENTRY, EXIT: _TIDES_EXIT, NEITHER: _TIDES_OTHER}
    else:
        listed = {ENTRY: layout.entry, EXIT: layout.exit}
    known = {comparable(value): direction for direction, values in listed.items() for value in values}
    if "direction" in layout.constants:
        known |= {"entry": ENTRY, "exit": EXIT}

    def direction(text: str) -> int:
        found = known.get(comparable(text), None if is_blank(text) else known.get("*"))
        if found is None:
            advice = "is neither an entry nor an exit. List the values under `entry` and `exit` in odpredict.toml"
            raise BadValue(advice if text.strip() else "is blank")
        return found

    return rows.parse("direction", direction, EXIT)
