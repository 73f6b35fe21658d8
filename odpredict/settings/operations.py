"""How a site is scheduled, watched and kept small."""

from odpredict.settings.base import Section


class OperationSettings(Section):
    pass


class RetentionSettings(Section):
    pass
