"""Short ways to make versions, and to ask for the next intervals."""

from odpredict.ensemble.blend import Blend, Member
from odpredict.ensemble.forecast import forecast
from odpredict.jobs.feed_faults import faults_in, feeds_seen
from odpredict.models.base import Request, State
from odpredict.models.versions import Version, stamped


def predicted(model, snapshot):
    return model.predict(snapshot, Request.next(snapshot))


def published(versions, snapshot):
    return forecast(snapshot, list(versions), Request.next(snapshot))


def version_of(model):
    """With nothing stored in it, for a fake model."""
    return Version(model, stamped(model, State()))


def blend_of(weights):
    return Version("blend", Blend({Member.parse(member): own for member, own in weights.items()}).save())


def feed_faults(snapshot):
    return faults_in(feeds_seen(snapshot, snapshot.targets))
