"""The US Air Quality Index, by the EPA's breakpoints of 2024 (40 CFR part 58, appendix G).

The standard averages some pollutants over 8 or 24 hours. Here each hour's own concentration stands for that mean, so
that an hour's index depends on no other hour.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

LITRES_A_MOLE = 24.45  # at 25 °C and one atmosphere
TOP_OF_BAND = (50, 100, 150, 200, 300, 500)


class Scale(NamedTuple):
    unit: float  # µg/m³ in one unit of the breakpoints
    step: float  # concentrations are truncated to this
    tops: tuple[float, ...]  # the highest concentration of each band


SCALES = {
    "pm25": Scale(1, 0.1, (9.0, 35.4, 55.4, 125.4, 225.4, 325.4)),
    "pm10": Scale(1, 1, (54, 154, 254, 354, 424, 604)),
    "so2": Scale(64.07 / LITRES_A_MOLE, 1, (35, 75, 185, 304, 604, 1004)),  # ppb
    "no2": Scale(46.01 / LITRES_A_MOLE, 1, (53, 100, 360, 649, 1249, 2049)),  # ppb
    "o3": Scale(48.00 / LITRES_A_MOLE, 1, (54, 70, 85, 105, 200, 604)),  # ppb
    "co": Scale(28_010 / LITRES_A_MOLE, 0.1, (4.4, 9.4, 12.4, 15.4, 30.4, 50.4)),  # ppm
}


def us_aqi(concentrations: Mapping[str, np.ndarray]) -> np.ndarray:
    """The index of the worst pollutant, at most 500, from µg/m³. NaN where none is known."""
    indexes = []
    for name in SCALES.keys() & concentrations.keys():
        unit, step, tops = SCALES[name]
        truncated = np.floor(np.asarray(concentrations[name], float) / unit / step + 1e-6) * step
        knots = [0, *(edge for top in tops for edge in (top, top + step))][:-1]
        values = [0, *(edge for top in TOP_OF_BAND for edge in (top, top + 1))][:-1]
        indexes.append(np.round(np.interp(truncated, knots, values)))
    return np.fmax.reduce(indexes)
