"""The models of one request, each asked at most once, and only when its answer is wanted."""

from collections.abc import Iterable, Sequence
from functools import cache

from odpredict.ensemble.members import ask
from odpredict.errors import first_line
from odpredict.models import profile
from odpredict.models.base import Model, Prediction, Request
from odpredict.models.versions import Version, model_class
from odpredict.plugins import BLEND, PROFILE, installed_models
from odpredict.snapshot import Snapshot


class Panel:
    def __init__(self, snapshot: Snapshot, versions: Sequence[Version], request: Request) -> None:
        self._snapshot, self._request = snapshot, request
        self.versions = {one.model: one for one in versions if one.task == request.task and one.model != BLEND}
        self.usual = profile.predict(snapshot, request.targets, with_od=request.with_od)
        self.problems: list[str] = []  # a model that raised, gave nonsense or would not load
        self._answers: dict[str, Prediction | None] = {}

    def answers(self, names: Iterable[str]) -> dict[str, Prediction]:
        """The profile's, and those of the named models that work."""
        return {PROFILE: self.usual} | {name: answer for name in names if (answer := self._ask(name))}

    def specialist(self) -> Prediction:
        """From the model that knows crowds and rare days, which is asked whatever its weight, and even untrained."""
        specs = installed_models().values()
        answers = (self._ask(spec.name) for spec in specs if spec.works_untrained and self._request.task in spec.tasks)
        return next(filter(None, answers), Prediction())

    def _ask(self, name: str) -> Prediction | None:
        if name not in self._answers:
            try:
                model = self.versions[name].loaded if name in self.versions else _untrained(name)
                self._answers[name] = ask(model, self._snapshot, self._request, self.usual)
            except Exception as error:  # whatever a model does, a forecast must go out
                self._answers[name] = None
                self.problems.append(f"{name} failed: {first_line(error)}")
        return self._answers[name]


@cache
def _untrained(name: str) -> Model:
    return model_class(name).untrained()
