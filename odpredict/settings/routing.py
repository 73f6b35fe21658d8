"""How passengers are routed, what trains hold, and what is assumed of closures."""

from pydantic import Field, PositiveFloat

from odpredict.settings.base import Section


class SectionSettings(Section):
    change_minutes: float = Field(default=5, ge=0, le=60)  # what a change of line costs, in time and route choice
    boarding_minutes: float = Field(default=3, ge=0, le=60)  # from the entry gate until the first train leaves
    spread_minutes: float = Field(default=3, ge=0.1, le=15)  # the logit's scale: this much slower is e times rarer
    train_capacity: PositiveFloat | dict[str, PositiveFloat] | None = None  # for all lines, or by line
    plan_load_factor: PositiveFloat | None = None  # by default that of the alerts

    def capacity_of(self, line: str | None) -> float | None:
        return self.train_capacity.get(line or "") if isinstance(self.train_capacity, dict) else self.train_capacity


class ClosureSettings(Section):
    give_up: float = Field(default=0.15, ge=0, le=1)  # of those who would need a bus, or a walk to another station
    bus_seats: int = Field(default=70, ge=1, le=1000)
    bus_kmh: float = Field(default=15, ge=1, le=150)  # by the straight line between stations, stops included
    walk_metres: float = Field(default=800, ge=0, le=5000)
