"""The table [training.hybrid_glm]."""

from typing import ClassVar, Literal

from pydantic import Field

from odpredict.models.paper_settings import PaperSettings


class HybridGlmSettings(PaperSettings):
    AS_PUBLISHED: ClassVar = {
        "shortcuts": False,
        "shared": False,
        "heads": 12,
        "attention_units": 6,
        "dropout": 0.6,
        "temporal_units": 600,
        "external_units": 256,
        "learning_rate": 0.0005,
        "batch_size": 7,
    }

    ablation: Literal["none", "NoE", "NoIA"] = "none"
    shortcuts: bool = True  # around each attention layer and around the last LSTM
    shared: bool = True  # the LSTMs serve one station at a time; false: all stations as one vector
    features: int = Field(default=16, ge=1, le=256)  # for each station, where the LSTMs are shared
    close: int = Field(default=7, ge=1, le=288)  # intervals
    heads: int = Field(default=2, ge=1, le=64)
    attention_units: int = Field(default=16, ge=1, le=256)
    dropout: float = Field(default=0, ge=0, lt=1)
    temporal_units: int = Field(default=16, ge=1, le=4096)
    external_units: int = Field(default=32, ge=1, le=4096)
