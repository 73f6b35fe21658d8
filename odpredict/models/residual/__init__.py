"""Small networks that correct the profile, for stations and for pairs."""

from odpredict.models.residual.settings import ResidualSettings
from odpredict.plugins import ModelSpec

SPEC = ModelSpec("residual", f"{__name__}.model:Residual", settings=ResidualSettings, format=3, tolerates_outages=True)
