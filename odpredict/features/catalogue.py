"""Features by name.

A version stores the names and scales that it was trained with, and forecasts by those. So a new feature or another
scale leaves stored weights alone. To change what a feature computes, give the new form a new name.
"""

from collections.abc import Callable
from enum import StrEnum, auto
from typing import Generic, NamedTuple, NoReturn, TypeVar

import numpy as np

from odpredict.errors import InputError

LARGEST = 6  # the bound on a scaled feature

Source = TypeVar("Source")
Builder = Callable[[Source], np.ndarray]
Scales = dict[str, float]  # by name, in the order of a network's inputs


class Group(StrEnum):
    """What a feature tells of."""

    USUAL = auto()
    RECENT_DAYS = auto()
    SIMILAR_DAYS = auto()
    COUNTS_TODAY = auto()
    FINE_COUNTS = auto()
    TRIPS_TODAY = auto()
    CALENDAR = auto()
    WEATHER = auto()
    EVENTS = auto()


class Feature(NamedTuple):
    build: Builder
    scale: float  # that brings its values to about one
    group: Group


class Catalogue(dict[str, Feature], Generic[Source]):
    """The features that are built from one kind of source."""

    def feature(self, *, group: Group, scale: float = 1) -> Callable[[Builder[Source]], Builder[Source]]:
        return lambda build: self.setdefault(build.__name__, Feature(build, scale, group)).build

    def scales(self, *, without: Group | None = None) -> Scales:
        """What a model that is trained today takes."""
        return {name: feature.scale for name, feature in self.items() if feature.group != without}

    def build(self, scales: Scales, source: Source) -> list[np.ndarray]:
        return [scale * self[name].build(source) for name, scale in scales.items()]

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"This version needs the feature {name}, which this release lacks. Run `odpredict train`.")
