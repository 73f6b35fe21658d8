"""A reading is a file's content together with the settings by which it was read."""

import re

from odpredict.settings import Settings
from odpredict.settings.files import FILE_AS_DEVICE, Layout
from odpredict.site import Site
from odpredict.store.records import ledger
from odpredict.store.records.ledger import File, Reading

_GATE, _SIDE = "(?:gate|turnstile|entrance|device)", "(?:(?:north|south)(?:east|west)?|east|west)"
# A longer number is a date or a time, as is one that two digits follow. A v begins a version.
_LABEL = rf"(?:{_SIDE}|[a-uw-z](?: \d{{1,3}})?|\d{{1,3}}(?! \d\d\b)(?: [a-d])?)\b"
_DEVICE_IN_NAME = re.compile(rf"\b(?:(?:{_SIDE} )?{_GATE} (?:no )?{_LABEL}|{_SIDE} {_GATE}\b)")


def reading_of(settings: Settings, kind: str, name: str) -> Reading:
    first, *others = settings.files.layouts(kind, name)
    return [_described(kind, layout, name) for layout in (first, *(each for each in others if each.sheet is not None))]


def is_outdated(file: File, settings: Settings, name: str) -> bool:
    """Whether reading the same content as `name` now corrects this reading, rather than adding to it."""
    earlier, reading = file.reading or [], reading_of(settings, file.kind, name)
    if earlier == reading_of(settings, file.kind, file.name):
        return False  # a copy under another name, for another layout
    return {layout.get("sheet") for layout in earlier} <= {layout.get("sheet") for layout in reading}


def note_readings(site: Site) -> None:
    """Release 0.1.0 stored none. It read each file with one layout, taken to be the one that matches now."""
    with site.database.transaction() as connection:
        names = ledger.names_without_reading(connection)
        ledger.set_readings(connection, {key: reading_of(site.settings, *key)[:1] for key in names})


def device_of_file(kind: str, layout: Layout, name: str) -> str | None:
    """The one device that a file is of, by the settings or by a name such as `Central_gate07_2024-03-04.csv`."""
    if layout.constants.get("device") == FILE_AS_DEVICE:
        return name
    if kind != "counts" or "device" in {*layout.constants, *layout.columns}:
        return None
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", name.lower()))
    return re.sub(r"\b(0+(?=\d)|no )", "", " ".join(_DEVICE_IN_NAME.findall(words))) or None


def _described(kind: str, layout: Layout, name: str) -> dict[str, object]:
    described = layout.model_dump(mode="json", exclude={"match"}, exclude_defaults=True)
    if "binned_by" in layout.model_fields_set:
        described["binned_by"] = layout.binned_by
    if device := device_of_file(kind, layout, name):
        described["file"] = device
    return described
