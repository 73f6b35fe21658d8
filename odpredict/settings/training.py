"""Which models are trained, and how."""

from typing import Literal

from pydantic import Field

from odpredict.settings.base import Section
from odpredict.settings.paper_models import HybridGlmSettings, PianetSettings

ModelName = Literal["profile", "pianet", "hybrid_glm", "residual"]


class ResidualSettings(Section):
    members: int = Field(default=5, ge=1, le=32)  # networks that are averaged, as far as the time budget allows
    steps: int = Field(default=1800, ge=1)  # for each; a short history takes fewer
    trees: int = Field(default=700, ge=0)  # boosted, for the next interval's entries; only with two members or more


class TrainingSettings(Section):
    models: tuple[ModelName, ...] | None = None  # None: every model that the data can feed
    max_minutes: float = Field(default=20, gt=0)
    seed: int = Field(default=0, ge=0, lt=2**63)
    pianet: PianetSettings = Field(default_factory=PianetSettings)
    hybrid_glm: HybridGlmSettings = Field(default_factory=HybridGlmSettings)
    residual: ResidualSettings = Field(default_factory=ResidualSettings)
