"""When crowding is worth an alert."""

from pydantic import Field

from odpredict.settings.base import Section


class AlertSettings(Section):
    load_factor: float = Field(default=1, gt=0)
    above_usual: float = Field(default=1.5, gt=1)  # the low end of a station's forecast band, over its profile
    band_widths: float = Field(default=2.5, ge=0)  # how far outside its band a live count must be
    min_passengers: float = Field(default=50, ge=0)  # in an interval: a smaller difference at a station is no alert
