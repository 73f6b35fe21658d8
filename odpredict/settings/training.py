"""Which models are trained, and how. Each model declares the keys of its own table, [training.<name>]."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from odpredict import plugins
from odpredict.settings.base import Section, nearest


class TrainingSettings(Section):
    model_config = ConfigDict(extra="allow")

    models: tuple[str, ...] | None = None  # None: every model that the data can feed
    max_minutes: float = Field(default=20, gt=0)
    seed: int = Field(default=0, ge=0, lt=2**63)

    def of(self, model: str) -> Any:
        """A model's own settings."""
        declared = plugins.installed_models()[model].settings or Section
        return declared.model_validate((self.model_extra or {}).get(model, {}))

    @classmethod
    def further_keys(cls) -> Iterable[str]:
        return plugins.installed_models()

    @field_validator("models")
    @classmethod
    def _installed(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return names and known_models(names)

    @model_validator(mode="after")
    def _check_each_models_table(self) -> Self:
        for model in self.model_extra or ():
            try:
                self.of(model)
            except ValidationError as error:
                errors: list[Any] = [each | {"loc": (model, *each["loc"])} for each in error.errors()]
                raise ValidationError.from_exception_data(error.title, errors) from None
        return self


def known_models(names: Iterable[str]) -> tuple[str, ...]:
    """Each once. Raises ValueError for one that is not installed."""
    valid = [plugins.PROFILE, *plugins.installed_models()]
    for name in names:
        if name not in valid:
            raise ValueError(f'no model "{name}" is installed. The nearest valid one is "{nearest(name, valid)}"')
    return tuple(dict.fromkeys(names))
