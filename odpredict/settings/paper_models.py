"""The two published networks. `literal = true` changes every default to the paper's own choice."""

from typing import Any, ClassVar, Literal

from pydantic import Field, TypeAdapter, model_validator

from odpredict.settings.base import Section

PianetAblation = Literal["none", "A", "B", "C", "D"]


class PaperSettings(Section):
    AS_PUBLISHED: ClassVar[dict[str, Any]]

    literal: bool = False
    relative: bool = True  # see and correct ratios to the profile; false: min-max scaled counts
    like_days: bool = True  # look back at days of the same type; false: at the calendar's days
    context: bool = True  # also see the time, the kind of day and today's running totals
    refit: bool = True  # after early stopping, go on briefly with the validation days too
    loss: Literal["huber", "squared"] = "huber"
    schedule: Literal["one-cycle", "paper"] = "one-cycle"
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    batch_size: int = Field(default=8, ge=2, le=1024)
    steps: int = Field(default=1200, ge=1)  # of the one-cycle schedule; the paper's has 200 epochs

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_paper(cls, given: Any) -> Any:
        if isinstance(given, dict) and TypeAdapter(bool).validate_python(given.get("literal", False)):
            plain = dict.fromkeys(("relative", "like_days", "context", "refit"), False)
            return plain | {"loss": "squared", "schedule": "paper"} | cls.AS_PUBLISHED | given
        return given


class PianetSettings(PaperSettings):
    AS_PUBLISHED: ClassVar = {"kernel": 3, "window": 0, "learning_rate": 0.001}

    ablation: PianetAblation = "none"
    kernel: Literal[1, 3, 5, 7] = 1
    depth: int = Field(default=1, ge=1, le=8)  # layers of a dense block
    growth: int = Field(default=8, ge=1, le=64)  # channels that each of them adds
    window: int = Field(default=32, ge=0)  # origins and destinations in a training sample; 0: all
    batch_size: int = Field(default=16, ge=2, le=1024)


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
