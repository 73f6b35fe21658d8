"""Settings of a published network. `literal = true` changes every default to the paper's own choice."""

from typing import Any, ClassVar, Literal

from pydantic import Field, TypeAdapter, model_validator

from odpredict.settings.base import Section


class PaperSettings(Section):
    AS_PUBLISHED: ClassVar[dict[str, Any]]

    literal: bool = False
    relative: bool = True  # see and correct ratios to the profile; false: min-max scaled counts
    like_days: bool = True  # look back at days of the same type; false: at the calendar's days
    context: bool = True  # also see the time, the kind of day and today's running totals
    refit: bool = True  # after early stopping, go on briefly with the validation days too
    bias_correction: bool = True  # subtract part of its own errors on the last days
    stream: bool = False  # build the examples that do not fit in memory at every use; false: do without them
    members: int = Field(default=1, ge=1, le=32)  # networks from different seeds, which are averaged
    loss: Literal["huber", "squared"] = "huber"
    schedule: Literal["one-cycle", "paper"] = "one-cycle"
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    batch_size: int = Field(default=8, ge=2, le=1024)
    steps: int | None = Field(default=1200, ge=1)
    epochs: int = Field(default=200, ge=1)  # at most, where `steps` is None

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_paper(cls, given: Any) -> Any:
        if isinstance(given, dict) and TypeAdapter(bool).validate_python(given.get("literal", False)):
            plain = dict.fromkeys(("relative", "like_days", "context", "refit", "bias_correction"), False)
            training = {"loss": "squared", "schedule": "paper", "steps": None, "stream": True}
            return plain | training | cls.AS_PUBLISHED | given
        return given
