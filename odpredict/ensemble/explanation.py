"""Splitting each station's published forecast into parts that add up to it."""

from typing import NamedTuple

import numpy as np

from odpredict.features.arrays import filled
from odpredict.models.base import Part


class Stages(NamedTuple):
    """The stations' forecast [H, N, 2] as it stood after each step."""

    usual: np.ndarray
    mixed: np.ndarray
    adjusted: np.ndarray
    published: np.ndarray  # with closures


def explain(stages: Stages, parts: dict[Part, np.ndarray], share: np.ndarray, rest: Part) -> dict[Part, np.ndarray]:
    """`parts` are one model's own account, which stands for `share` of the forecast; the profile has the remainder.

    What other models see beyond that account goes to the part `rest`.
    """
    share = share * ~np.isnan(sum(parts.values())) if parts else np.zeros(1, np.float32)
    found = {part: share * filled(parts[part]) if part in parts else np.zeros_like(stages.mixed) for part in Part}
    found[Part.USUAL] += (1 - share) * stages.usual
    found[rest] += stages.mixed - sum(found.values())
    found[Part.ADJUSTMENT] += stages.adjusted - stages.mixed
    found[Part.EVENTS] += stages.published - stages.adjusted
    return found
