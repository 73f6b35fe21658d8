"""The hybrid GLM, from "A Hybrid GLM Model for Predicting Citywide Spatio-Temporal Metro Passenger Flow"."""

from odpredict.models.hybrid_glm.settings import HybridGlmSettings
from odpredict.plugins import ModelSpec

SPEC = ModelSpec("hybrid_glm", f"{__name__}.model:HybridGlm", settings=HybridGlmSettings, format=3, auditions=True)
