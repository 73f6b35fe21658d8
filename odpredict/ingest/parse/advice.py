"""Refusals that come with the settings to paste."""

import json
import re
from typing import Any

from odpredict.errors import InputError
from odpredict.settings.files import Layout


def advise(problem: str, kind: str, layout: Layout, *changes: dict[str, Any]) -> InputError:
    """Each of `changes` gives one whole block: the present layout with these keys set."""
    present = layout.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    defaults, blocks = Layout().model_dump(mode="json"), []
    for change in changes:
        merged = present | change
        keys = {key: merged[key] for key in defaults if key in merged and merged[key] != defaults[key]}
        title = f"[[files.{kind}]]" if {"match", "sheet"} & keys.keys() else f"[files.{kind}]"
        blocks.append("\n".join([title, *(f"{key} = {_as_toml(value)}" for key, value in keys.items())]))
    where = "in odpredict.toml" + (", in place of the present layout" if present else "")
    return InputError("\n\n".join([f"{problem} Check this, and put it {where}:", *blocks]))


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        keys = (key if re.fullmatch(r"\w+", key, re.ASCII) else _as_toml(key) for key in value)
        return "{ " + ", ".join(map("{} = {}".format, keys, map(_as_toml, value.values()))) + " }"
    return json.dumps(value, ensure_ascii=False)
