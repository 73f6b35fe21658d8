"""The table [training.hybrid_glm]."""

from typing import ClassVar, Literal

from pydantic import Field

from odpredict.models.paper_settings import PaperSettings


class HybridGlmSettings(PaperSettings):
    AS_PUBLISHED: ClassVar = {
        "shortcuts": False,
        "shared": False,
        "flatten": True,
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
    flatten: bool = False  # dense layers read all of an LSTM's states, and the last LSTM runs along the stations
    features: int = Field(default=16, ge=1, le=256)  # for each station, where the LSTMs are shared
    close: int = Field(default=7, ge=1, le=288)  # intervals
    daily: int = Field(default=1, ge=1, le=14)  # earlier days
    weekly: int = Field(default=1, ge=1, le=8)  # earlier weeks
    attention_layers: int = Field(default=2, ge=1, le=8)
    temporal_layers: int = Field(default=2, ge=1, le=8)
    external_layers: int = Field(default=3, ge=1, le=8)
    heads: int = Field(default=2, ge=1, le=64)
    attention_units: int = Field(default=16, ge=1, le=256)
    dropout: float = Field(default=0, ge=0, lt=1)
    temporal_units: int = Field(default=16, ge=1, le=4096)
    external_units: int = Field(default=32, ge=1, le=4096)
