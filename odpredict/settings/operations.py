"""How a site is scheduled, watched and kept small."""

from typing import Literal, Self

from pydantic import Field, model_validator

from odpredict.settings.base import Section, TimeOfDay
from odpredict.settings.locations import Location

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
POOL_NAME = r"^[^/%&<>]+$"


class OperationSettings(Section):
    cpu_pool: str | None = Field(default=None, pattern=POOL_NAME)  # None: <site name>-cpu
    gpu_pool: str | None = Field(default=None, pattern=POOL_NAME)
    grace_seconds: int = Field(default=10, ge=0, le=240)  # for a live feed's last file to arrive
    cards_wait_minutes: int = Field(default=240, ge=0, le=1200)
    retrain_day: Weekday = "sunday"
    retrain_at: TimeOfDay | None = None  # None: two hours after cards_ready
    notify: str | None = Field(default=None, pattern=r"^[a-z0-9-]+/[a-z0-9-]+$")  # a Prefect block, as type/name
    backup_folder: Location | None = Field(default=None, min_length=1)
    min_free_gb: float = Field(default=2, ge=0)


class RetentionSettings(Section):
    forecast_days: int = Field(default=90, ge=1, le=36_500)
    detail_days: int = Field(default=14, ge=1, le=36_500)
    flow_run_days: int = Field(default=14, ge=1, le=36_500)
    backups: int = Field(default=7, ge=1)

    @model_validator(mode="after")
    def _detail_needs_its_forecast(self) -> Self:
        if self.detail_days > self.forecast_days and "detail_days" in self.model_fields_set:
            raise ValueError(f"detail_days is more than forecast_days. Set it to {self.forecast_days} or less")
        return self
