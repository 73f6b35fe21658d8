"""The hybrid GLM, from "A Hybrid GLM Model for Predicting Citywide Spatio-Temporal Metro Passenger Flow"."""

from odpredict.models.hybrid_glm.model import HybridGlm

__all__ = ["HybridGlm"]
