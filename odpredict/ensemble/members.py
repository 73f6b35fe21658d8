"""Getting a model's prediction, with a sanity check against the profile."""

import numpy as np

from odpredict.ensemble.targets import by_target
from odpredict.errors import OdpredictError
from odpredict.features import profile
from odpredict.models.base import Model, Prediction, Request
from odpredict.snapshot import Snapshot

ABSURD_FACTOR = 10  # above or below the usual total
MARGIN_ABOVE, MARGIN_BELOW = 100, 0.5  # passengers for each station and interval, so that quiet hours pass
QUIET_SHARE = 0.4  # of the usual counts: below it, as in a strike, a very low forecast may well be right


class Nonsense(OdpredictError):
    pass


def ask(model: Model, snapshot: Snapshot, request: Request, usual: Prediction) -> Prediction:
    prediction = model.predict(snapshot, request)
    given, expected = by_target(prediction), by_target(usual)
    in_service = snapshot.timeline.in_service.take(request.targets, mode="clip")
    wanted = answered = 0
    for target in sorted(given.keys() & expected.keys()):
        if given[target].shape != expected[target].shape:
            raise Nonsense(f"its {target} forecast has the shape {given[target].shape}")
        values, normal = given[target][in_service], expected[target][in_service]
        both, rows = ~np.isnan(values + normal), len(values) * len(snapshot.network)
        total, usual_total = values.sum(where=both), normal.sum(where=both)
        if (values < 0).any() or np.isinf(values).any() or total > ABSURD_FACTOR * usual_total + MARGIN_ABOVE * rows:
            raise Nonsense(f"its {target} forecast is negative or absurdly large")
        if total < usual_total / ABSURD_FACTOR - MARGIN_BELOW * rows and not _is_quiet(snapshot):
            raise Nonsense(f"its {target} forecast is absurdly small")
        wanted, answered = wanted + int((~np.isnan(normal)).sum()), answered + int(both.sum())
    if 2 * answered < wanted:
        raise Nonsense("most of its forecast is not a number")
    return prediction


def _is_quiet(snapshot: Snapshot) -> bool:
    newest = np.flatnonzero(snapshot.has_counts[: snapshot.now] & snapshot.timeline.in_service[: snapshot.now])[-1:]
    both = np.array([(snapshot.counts(t), profile.station_profile(snapshot, t)) for t in newest]).reshape(2, -1)
    counted, usual = both.sum(axis=1, where=~np.isnan(both).any(axis=0))
    return bool(counted < QUIET_SHARE * usual)
