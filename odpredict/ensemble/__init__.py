"""From models to the published forecast: train and judge versions, then blend, reconcile and bound their output."""

from odpredict.ensemble.forecast import Ensemble, Estimate, Forecast
from odpredict.ensemble.versions import train_versions

__all__ = ["Ensemble", "Estimate", "Forecast", "train_versions"]
