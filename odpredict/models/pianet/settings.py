"""The table [training.pianet]."""

from typing import ClassVar, Literal

from pydantic import Field

from odpredict.models.paper_settings import PaperSettings


class PianetSettings(PaperSettings):
    AS_PUBLISHED: ClassVar = {"kernel": 3, "compression": 3, "window": 0, "learning_rate": 0.001}

    ablation: Literal["none", "A", "B", "C", "D"] = "none"
    kernel: Literal[1, 3, 5, 7] = 1
    compression: Literal[1, 3, 5, 7] = 1  # the kernel of the convolution that ends a dense block
    depth: int = Field(default=1, ge=1, le=8)  # layers of a dense block
    growth: int = Field(default=8, ge=1, le=64)  # channels that each of them adds
    window: int = Field(default=32, ge=0)  # origins and destinations in a training sample; 0: all
    batch_size: int = Field(default=16, ge=2, le=1024)
