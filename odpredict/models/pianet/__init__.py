"""PIANet, from "Parallel Interactive Attention Network for Short-Term Origin-Destination Prediction in Urban Rail
Transit"."""

from odpredict.models.pianet.model import Pianet

__all__ = ["Pianet"]
