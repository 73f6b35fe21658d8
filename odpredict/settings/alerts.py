"""When crowding is worth an alert."""

from odpredict.settings.base import Section


class AlertSettings(Section):
    pass
