"""The examples that a published network is trained on."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Self

import numpy as np

from odpredict.domain.axes import Position

Example = dict[str, np.ndarray]  # one issue's inputs, its "usual" values and, for training, its "actual" ones


class Examples:
    """Some are held in memory. Any others are built anew whenever a batch has them."""

    def __init__(self, held: list[Example], streamed: list[Callable[[], Example]]) -> None:
        self.held, self._streamed = held, streamed

    @classmethod
    def of(
        cls, positions: Iterable[Position], build: Callable[[Position], Example], room: float, *, stream: bool
    ) -> Self:
        """Those with something to be scored against, until they fill `room` bytes. With `stream` the rest follow."""
        held, left = [], iter(positions)
        for example in map(build, left):
            if not np.isnan(example["actual"]).all():
                held.append(example)
                room -= sum(values.nbytes for values in example.values())
            if room < 0:
                break
        return cls(held, [partial(build, t) for t in left] if stream else [])

    def __len__(self) -> int:
        return len(self.held) + len(self._streamed)

    def __getitem__(self, index: int) -> Example:
        return self.held[index] if index < len(self.held) else self._streamed[index - len(self.held)]()

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(self.held + other.held, self._streamed + other._streamed)
