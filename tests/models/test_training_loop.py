import numpy as np
import pytest
import torch
from torch import nn

from odpredict.models.base import Training
from odpredict.models.training import Ending, Plan, Stepper, Trainer


class Toy:
    """One weight, starting at 0, that training pulls towards 1. Time passes only when work is done."""

    def __init__(self, *, best=1.0, minutes=20, step_seconds=0.0, pieces=1, piece_seconds=0.0, **training):
        self.best, self.step_seconds, self.pieces, self.piece_seconds = best, step_seconds, pieces, piece_seconds
        self.now, self.batches, self.shares = 0.0, [], []
        training = Training(
            None, None, None, max_minutes=minutes, progress=lambda _, share: self.shares.append(share), **training
        )
        self.trainer = Trainer("toy", training, lambda: self.now)
        self.network = nn.Linear(1, 1, bias=False)
        nn.init.zeros_(self.network.weight)

    @property
    def weight(self):
        return self.network.weight.item()

    def loss(self, batch):
        self.now += self.step_seconds
        self.batches.append(batch.tolist())
        return (self.network.weight - 1).square().sum()

    def validate(self):
        for _ in range(self.pieces):
            self.now += self.piece_seconds
            yield (self.weight - self.best) ** 2, 1

    def run(self, steps=100, **plan):
        return self.trainer.train(self.network, Plan(steps, 2, 0.05, **plan), 6, self.loss, self.validate)


def test_training_follows_its_plan_and_reports_progress_up_to_one():
    toy = Toy()
    outcome = toy.run()
    assert (outcome.steps, outcome.ending) == (100, Ending.PLAN)
    assert toy.weight == pytest.approx(1, abs=0.02)
    assert toy.shares == sorted(toy.shares) and toy.shares[-1] == 1
    assert not toy.network.training


def test_an_epoch_shows_every_example_once_in_an_order_set_by_the_seed():
    first, again, other = Toy(), Toy(), Toy(seed=1)
    for toy in (first, again, other):
        toy.run(steps=6)
    assert sorted(np.ravel(first.batches[:3])) == list(range(6))
    assert first.batches == again.batches != other.batches


def test_training_stops_when_validation_worsens_and_keeps_the_best_state():
    toy = Toy(best=0.3)
    outcome = toy.run(checks=100, patience=3)
    assert outcome.ending == Ending.PATIENCE and outcome.steps < 20
    assert toy.weight == pytest.approx(0.3, abs=0.03)
    assert outcome.validation_rmse == pytest.approx(abs(toy.weight - 0.3))


def test_the_untrained_state_is_kept_if_training_only_harms():
    toy = Toy(best=-1)
    toy.run()
    assert toy.weight == 0


@pytest.mark.parametrize("hurry", [True, False])
def test_the_budget_holds_within_an_epoch_and_within_a_validation_pass(hurry):
    toy = Toy(minutes=1, step_seconds=0.5, pieces=1000, piece_seconds=0.25)
    outcome = toy.run(steps=1_000_000, hurry=hurry, schedule=lambda share: 1)
    assert outcome.ending == Ending.BUDGET
    assert 55 < toy.now <= 60.5
    assert toy.weight > 0.8


def test_a_short_budget_still_runs_the_schedule_to_its_end():
    toy, shares = Toy(minutes=1, step_seconds=1), []
    toy.run(steps=1_000_000, schedule=lambda share: shares.append(share) or 1)
    assert shares[0] == 0 and shares[-1] > 0.95


def test_preparation_gets_its_share_of_the_budget():
    toy, prepared = Toy(minutes=1), []
    for item in toy.trainer.within(0.25, range(100)):
        prepared.append(item)
        toy.now += 5
    assert prepared == [0, 1, 2]


def test_a_batch_whose_loss_is_not_a_number_leaves_the_weights_alone():
    toy = Toy()
    Stepper(toy.network, Plan(1, 1, 0.1), torch.device("cpu")).step(lambda: toy.network.weight.sum() / 0, 0.5)
    assert toy.weight == 0


def test_without_validation_days_the_last_state_is_kept():
    toy = Toy(pieces=0)
    assert toy.run(patience=1).ending == Ending.PLAN
    assert toy.weight == pytest.approx(1, abs=0.02)


def test_a_run_that_its_budget_ended_resumes_from_its_checkpoint_as_if_never_stopped(tmp_path):
    whole, plan = Toy(), {"steps": 30, "hurry": False}
    whole.run(**plan)
    parts = [Toy(minutes=1, step_seconds=3, checkpoints=tmp_path) for _ in range(3)]
    assert [part.run(**plan).ending for part in parts] == [Ending.BUDGET, Ending.PLAN, Ending.PLAN]
    assert [len(part.batches) for part in parts] == [20, 10, 0]
    assert parts[1].weight == parts[2].weight == whole.weight
    assert "left out 10 of 30 steps" in parts[0].trainer.shortfall() and parts[1].trainer.shortfall() is None
