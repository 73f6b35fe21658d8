"""How a package declares a model, and how the installed ones are found.

Every command that reads the settings may import this and the declarations, so neither imports NumPy or torch.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum
from functools import cache
from importlib.metadata import entry_points

from pydantic import BaseModel

from odpredict.domain.runs import Task

GROUP = "odpredict.models"
PROFILE, BLEND = "profile", "blend"  # built in: the mean of like days, and the mix of all models


class Need(Enum):
    """What a model learns from. The value says which files give it."""

    COUNTS = "counts, taps, trips or od"
    OD = "taps, trips or od"


@dataclass(frozen=True)
class ModelSpec:
    """What an entry point of the group `odpredict.models` names."""

    name: str
    implementation: str  # its `Model` as "package.module:Class", imported only to train or to forecast
    tasks: Collection[Task] = (Task.NEXT,)
    needs: Collection[Need] = (Need.COUNTS,)
    settings: type[BaseModel] | None = None  # of the table [training.<name>]
    format: int = 1  # of its stored state; `Model.upgrade` converts earlier ones
    tolerates_outages: bool = False  # whether it is still asked when every live feed is down
    works_untrained: bool = False  # whether `Model.untrained` forecasts special cells where no version is in use
    auditions: bool = False  # whether it is trained in full only once a brief training has improved the blend


@cache
def installed_models() -> dict[str, ModelSpec]:
    specs: list[ModelSpec] = [point.load() for point in entry_points(group=GROUP)]
    return {spec.name: spec for spec in sorted(specs, key=lambda spec: spec.name)}
