"""Boosted trees for the next interval's entries. They err differently from the networks, so the mean is better.

Exits gain nothing from them: those follow from other stations' entries, which only the networks' attention sees.
"""

import zlib
from collections.abc import Sequence
from typing import Self

import lightgbm
import numpy as np
import torch
from torch import Tensor

from odpredict.features.arrays import PSEUDOCOUNT
from odpredict.features.other_days import AROUND_TARGETS, LIKENESS
from odpredict.models.residual.inputs import Example
from odpredict.models.residual.learners import StationLearner
from odpredict.models.training import Trainer

WEIGHT = 0.35  # of LightGBM in the forecast
MOST_ROWS, ROWS_A_LEAF = 250_000, 2000
DAYS = 5
PARAMETERS = {
    "objective": "huber",
    "alpha": 2.5,
    "learning_rate": 0.075,
    "extra_trees": True,
    "feature_fraction": 0.15,
    "min_data_in_leaf": 100,
    "max_bin": 63,
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


class Trees:
    def __init__(self, booster: lightgbm.Booster) -> None:
        self._booster = booster

    @classmethod
    def fit(cls, examples: Sequence[Example], rounds: int, seed: int, trainer: Trainer) -> Self | None:
        """None if there are no entries to learn from, or they take half the time that is left."""
        reserved = trainer.seconds_left() / 2
        random, keys = np.random.default_rng(seed), np.arange(len(examples[0]["usual"]))
        usual, actual = (np.stack([example[key][:, 0, 0] for example in examples]) for key in ("usual", "actual"))
        unit = np.stack([_unit(example) for example in examples])
        weights = np.where(np.isnan(actual), 0, unit**2 / np.sqrt(usual + StationLearner.PSEUDOCOUNT))  # as in its loss
        if not weights.any():
            return None
        # Light rows are drawn seldom, and weigh more when they are.
        least = np.quantile(weights[weights > 0], 0.8)
        chance = np.minimum(weights / least, 1)
        kept = random.random(chance.shape) < chance * min(MOST_ROWS / chance.sum(), 1)
        each = (row for example, some in zip(examples, kept, strict=True) for row in _rows(example, keys)[some])
        rows = np.fromiter(each, (np.float32, _rows(examples[0], keys).shape[1:]), kept.sum())  # with no second copy
        data = lightgbm.Dataset(rows, ((actual - usual) / unit)[kept], weight=np.maximum(weights / least, 1)[kept])
        own = {"num_leaves": len(rows) // ROWS_A_LEAF + 7, "seed": seed % 2**31, "num_threads": 1}
        booster = lightgbm.Booster(PARAMETERS | own, data)
        for _ in range(rounds):
            if trainer.seconds_left() <= max(reserved, 0):
                trainer.leave_out("the trees")
                return None
            booster.update()
        return cls(lightgbm.Booster(model_str=booster.model_to_string()))  # without its training data

    def entries(self, inputs: Example, keys: np.ndarray) -> np.ndarray:
        """[N] at horizon 1."""
        departures = np.asarray(self._booster.predict(_rows(inputs, keys), num_threads=1), np.float32)
        return np.maximum(inputs["usual"][:, 0, 0] + _unit(inputs) * departures, 0)

    def save(self) -> Tensor:
        return torch.frombuffer(bytearray(zlib.compress(self._booster.model_to_string().encode())), dtype=torch.uint8)

    @classmethod
    def load(cls, stored: Tensor) -> Self:
        return cls(lightgbm.Booster(model_str=zlib.decompress(stored.numpy().tobytes()).decode()))


def _unit(inputs: Example) -> np.ndarray:
    return np.sqrt(inputs["usual"][:, 0, 0] + PSEUDOCOUNT) * inputs["spread"][:, 0, 0]


def _rows(inputs: Example, keys: np.ndarray) -> np.ndarray:
    """Trees cannot multiply or add, so they are given the products and sums that the networks work out."""
    days = inputs["days"][:, :DAYS, :, 0].T.astype(np.float32)
    departures, residuals = days[..., -inputs["usual"].shape[1]], inputs["residuals"] / _unit(inputs)[:, None]
    analogs = (departures[..., None] * days[..., LIKENESS]).sum(axis=1)
    extras = [departures, days[:, :3, AROUND_TARGETS], analogs, residuals, residuals.cumsum(axis=1)[:, 1:]]
    return np.hstack([keys[:, None], inputs["features"], *extras], dtype=np.float32)
