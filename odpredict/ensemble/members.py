"""Getting a model's prediction, with a sanity check against the profile and today's level."""

import numpy as np

from odpredict.domain.runs import Task
from odpredict.ensemble.live_level import live_level
from odpredict.ensemble.targets import Target, by_target
from odpredict.errors import OdpredictError
from odpredict.models.base import Model, Prediction, Request
from odpredict.snapshot import Snapshot

ABSURD_FACTOR = 10  # above or below the expected total
MARGIN_ABOVE, MARGIN_BELOW = 100, 0.1  # passengers for each station and interval, so that empty hours pass


class Nonsense(OdpredictError):
    pass


def ask(model: Model, snapshot: Snapshot, request: Request, usual: Prediction) -> Prediction:
    prediction = model.predict(snapshot, request)
    given, expected = by_target(prediction), by_target(usual)
    targets = sorted(given.keys() & expected.keys())
    for target in targets:
        if given[target].shape != expected[target].shape:
            raise Nonsense(f"its {target} forecast has the shape {given[target].shape}")
    checked = snapshot.timeline.in_service.take(request.targets, mode="clip") & _has_opinion(
        given, len(request.targets)
    )
    wanted = answered = 0
    for target in targets:
        values, normal = given[target][checked], expected[target][checked]
        both = ~np.isnan(values + normal)
        wanted, answered = wanted + int((~np.isnan(normal)).sum()), answered + int(both.sum())
        if prediction.special is not None:  # a crowd can be hundreds of times the usual
            ordinary = ~prediction.special[checked]
            both &= ordinary[:, :, None] & ordinary[:, None, :] if target == Target.OD else ordinary
        total, usual_total, rows = values.sum(where=both), normal.sum(where=both), len(values) * len(snapshot.network)
        most, least = ABSURD_FACTOR * usual_total, usual_total / ABSURD_FACTOR
        if not least <= total <= most and request.task == Task.NEXT:  # it may be right on a strike day, or after one
            level = live_level(snapshot)
            most, least = most * max(level, 1), least * min(level, 1)
        if (values < 0).any() or np.isinf(values).any() or total > most + MARGIN_ABOVE * rows:
            raise Nonsense(f"its {target} forecast is negative or absurdly large")
        if total < least - MARGIN_BELOW * rows:
            raise Nonsense(f"its {target} forecast is absurdly small")
    if 2 * answered < wanted:
        raise Nonsense("most of its forecast is not a number")
    return prediction


def _has_opinion(given: dict[Target, np.ndarray], horizons: int) -> np.ndarray:
    """[H] the horizons for which it has any value. A model that has none at all is broken, and is held to every one."""
    has_any = np.zeros(horizons, bool)
    for values in given.values():
        if len(values) == horizons:
            has_any |= ~np.isnan(values).reshape(horizons, -1).all(axis=1)
    return has_any if has_any.any() else ~has_any
