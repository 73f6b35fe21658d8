"""PIANet, from "Parallel Interactive Attention Network for Short-Term Origin-Destination Prediction in Urban Rail
Transit"."""

from odpredict.models.pianet.settings import PianetSettings
from odpredict.plugins import ModelSpec, Need

SPEC = ModelSpec(
    "pianet", f"{__name__}.model:Pianet", settings=PianetSettings, format=3, needs=[Need.OD], auditions=True
)
