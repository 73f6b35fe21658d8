"""The model of special days: a usual day, holidays, crowds, weather and the recent level."""

from odpredict.domain.runs import Task
from odpredict.plugins import ModelSpec

SPEC = ModelSpec(
    "almanac",
    f"{__name__}.model:Almanac",
    tasks=(Task.NEXT, Task.OUTLOOK),
    tolerates_outages=True,
    works_untrained=True,
)
