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


class Entrants:
    def __init__(self, training: Training, settings: TrainingSettings) -> None:
        self._training, self._settings = training, settings
        self.models: dict[str, Model] = {}
        self.failures: dict[str, str] = {}
        self.brief: set[str] = set()  # those whose audition earned no weight

    def train(
        self, names: Sequence[str], weighted: Collection[str], hold_trial: Callable[[Mapping[Contender, Model]], Trial]
    ) -> Trial:
        """A model has no audition if it is `weighted` already, has settings of its own, or all the others have one."""
        auditioning = {name for name in names if spec_of(name).auditions}
        if len(auditioning) < len(names):
            self.brief = auditioning - {*weighted, *(self._settings.model_extra or ())}
        for name in names:
            self._fit(name)
        trial = hold_trial(self._challengers())
        if self.brief and (earned := self.brief & trial.weighted_models(list(self._challengers()))):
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
