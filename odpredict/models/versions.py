"""A trained model as it is stored, and the way back to the model."""

from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from odpredict import plugins
from odpredict.domain.axes import Interval
from odpredict.domain.runs import Task
from odpredict.errors import InputError
from odpredict.models.base import Model, State


@dataclass(frozen=True)
class Version:
    model: str
    state: State
    task: Task = Task.NEXT
    validation_rmse: float | None = None
    accepted: bool = False
    note: str = ""  # why it was or was not accepted
    id: int | None = None  # given by the store
    trained_until: Interval | None = None

    @property
    def failure(self) -> str | None:
        """Why its training or its judging broke down."""
        return self.state.config.get("failure")

    @property
    def shortfall(self) -> str | None:
        """Why it is less than was asked for, such as a time budget that ran out."""
        return self.state.config.get("shortfall")

    def with_config(self, **facts: Any) -> "Version":
        return replace(self, state=self.state._replace(config=self.state.config | facts))

    @cached_property
    def loaded(self) -> Model:
        if self.state.config.get("format") != spec_of(self.model).format:
            raise InputError(f"This {self.model} was stored by another release. Run `odpredict upgrade`.")
        return model_class(self.model).load(self.state)


def stamped(name: str, state: State) -> State:
    """With the number of the format that the model writes today."""
    return state._replace(config=state.config | {"format": spec_of(name).format})


def spec_of(name: str) -> plugins.ModelSpec:
    if spec := plugins.installed_models().get(name):
        return spec
    raise InputError(f"The model {name} is not installed here. Install its package on every worker.")


def model_class(name: str) -> type[Model]:
    return resolve_name(spec_of(name).implementation)
