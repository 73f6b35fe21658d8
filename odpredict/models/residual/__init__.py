"""Small networks that correct the profile, for stations and for pairs."""

from odpredict.models.residual.model import Residual

__all__ = ["Residual"]
