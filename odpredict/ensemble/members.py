"""Asking a model, without trusting it."""

import numpy as np

from odpredict.ensemble.targets import by_target
from odpredict.errors import OdpredictError
from odpredict.models.base import Model, Prediction
from odpredict.snapshot import Snapshot

ABSURD_FACTOR, ABSURD_MARGIN = 10, 100  # times the usual total, plus passengers a station


class Nonsense(OdpredictError):
    pass


def ask(model: Model, snapshot: Snapshot, usual: Prediction) -> Prediction:
    prediction = model.predict(snapshot)
    given, expected = by_target(prediction), by_target(usual)
    targets = given.keys() & expected.keys()
    for target in sorted(targets):
        values, most = given[target], ABSURD_FACTOR * np.nansum(expected[target])
        if values.shape != expected[target].shape:
            raise Nonsense(f"its {target} forecast has the shape {values.shape}")
        if (values < 0).any() or np.nansum(values) > most + ABSURD_MARGIN * values.shape[0] * values.shape[1]:
            raise Nonsense(f"its {target} forecast is negative or absurdly large")
    if all(np.isnan(given[target]).all() for target in targets) and _is_forecast(snapshot, expected, targets):
        raise Nonsense("it gave no numbers")
    return prediction


def describe(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")


def _is_forecast(snapshot: Snapshot, expected: dict[str, np.ndarray], targets: set[str]) -> bool:
    in_service = snapshot.timeline.in_service.take(snapshot.targets, mode="clip")
    return any(not np.isnan(expected[target][in_service]).all() for target in targets)
