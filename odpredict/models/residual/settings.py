"""The table [training.residual]."""

from pydantic import Field

from odpredict.settings.base import Section


class ResidualSettings(Section):
    members: int = Field(default=3, ge=1, le=32)  # networks that are averaged, as far as the time budget allows
    steps: int = Field(default=1600, ge=1)  # for each; a short history takes fewer
    trees: int = Field(default=500, ge=0)  # boosted, for the next interval's entries; only with two members or more
