"""What every section of the settings has in common."""

from collections.abc import Iterable
from datetime import time
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that is spelled most like `word`."""
    return next(iter(get_close_matches(word, list(choices), n=1, cutoff=0)), "")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def further_keys(cls) -> Iterable[str]:
        """Those that are allowed beside the fields."""
        return ()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields and key not in (valid := [*cls.model_fields, *cls.further_keys()]):
                raise ValueError(f'unknown key "{key}". The nearest valid one is "{nearest(key, valid)}"')
        return given


def _as_typed(given: Any) -> Any:
    if isinstance(given, int | float):
        raise ValueError(f'{given} is not a time of day. Write it like "05:30"')
    return {"24:00": "00:00"}.get(given, given.zfill(5)) if isinstance(given, str) else given


def _whole_local_minute(given: time) -> time:
    if given.second or given.microsecond or given.tzinfo:
        raise ValueError(f'"{given}" is not a whole minute of local time. Write "{given:%H:%M}"')
    return given


TimeOfDay = Annotated[time, BeforeValidator(_as_typed), AfterValidator(_whole_local_minute)]
