"""The newly trained models of one task, as they enter the trial."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from odpredict.ensemble.trial import Contender, Trial
from odpredict.errors import first_line
from odpredict.models.base import Model, Training
from odpredict.models.versions import model_class, spec_of
from odpredict.settings.training import TrainingSettings

log = logging.getLogger(__name__)

AUDITION_EFFORT = 1 / 8
LEAST_GAIN = 0.01  # in the blend's RMSE, for an audition to earn the full training


class Entrants:
    def __init__(self, training: Training, settings: TrainingSettings) -> None:
        self._training, self._settings = training, settings
        self.models: dict[str, Model] = {}
        self.failures: dict[str, str] = {}
        self.brief: set[str] = set()  # those whose audition was all their training

    def train(
        self, names: Sequence[str], proven: Collection[str], hold_trial: Callable[[Mapping[Contender, Model]], Trial]
    ) -> Trial:
        """A model has no audition if it is `proven`, has settings of its own, or all the others have one."""
        auditioning = {name for name in names if spec_of(name).auditions}
        if len(auditioning) < len(names):
            self.brief = auditioning - {*proven, *(self._settings.model_extra or ())}
        for name in names:
            self._fit(name)
        trial = hold_trial(self._challengers())
        members = list(self._challengers())
        if earned := {name for name in self.brief if trial.gain_from(Contender(name), members) >= LEAST_GAIN}:
            self.brief -= earned
            for name in sorted(earned):
                self._fit(name)
            trial = hold_trial(self._challengers())
        return trial

    def _fit(self, name: str) -> None:
        effort = AUDITION_EFFORT if name in self.brief else 1
        try:
            self.models[name] = model_class(name).fit(
                replace(self._training, options=self._settings.of(name), effort=effort)
            )
        except Exception as error:  # one model's failure must not cost the others their training
            log.debug("%s failed", name, exc_info=True)
            self.models.pop(name, None)
            self.failures[name] = first_line(error)

    def _challengers(self) -> dict[Contender, Model]:
        return {Contender(name): model.as_challenger() for name, model in self.models.items()}
