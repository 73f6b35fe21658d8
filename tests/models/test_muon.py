import pytest
import torch

from odpredict.models.muon import Muon


@pytest.mark.parametrize("shape", [(6, 10), (10, 6)])
def test_steps_in_float32_are_those_of_torchs_muon_to_its_rounding(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = Muon([ours], 0.3, torch.float32), torch.optim.Muon([theirs], 0.01, 0.3, adjust_lr_fn="match_rms_adamw")
    optimisers[0].param_groups[0]["lr"] = 0.01
    for _ in range(5):
        ours.grad = theirs.grad = torch.randn(shape)
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
