"""Which models are trained, and how."""

from typing import Literal

from pydantic import Field

from odpredict.settings.base import Section

ModelName = Literal["profile", "pianet", "hybrid_glm", "residual"]


class TrainingSettings(Section):
    models: tuple[ModelName, ...] | None = None  # None: every model that the data can feed
    max_minutes: float = Field(20, gt=0)
    seed: int = Field(0, ge=0)
