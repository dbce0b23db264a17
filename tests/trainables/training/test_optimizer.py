import subprocess
import sys

import pytest
import torch

from trainables.training.optimizer import Optimizer, ParameterGroup, one_cycle

ONE_STEP = """
import sys, torch
import trainables.worker.run
from trainables.training.optimizer import MovingAverage, Optimizer, ParameterGroup

model = torch.nn.Linear(2, 1)
model(torch.ones(2)).backward()
Optimizer([ParameterGroup(list(model.parameters()), 0.1)]).step()
MovingAverage(model).update(0.9)
assert not {"torch._dynamo", "timm", "torchvision"} & sys.modules.keys()
"""


@pytest.mark.parametrize("steps", [7, 40, 1003])
def test_one_cycle_matches_torch(steps):
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1, steps, pct_start=0.2)
    for step in range(steps):
        (group,) = optimizer.param_groups
        assert one_cycle(step, steps) == pytest.approx((group["lr"], group["betas"][0]))
        optimizer.step()
        schedule.step()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("decay", [0, 0.1])
def test_adamw_matches_torch_bit_for_bit(decay, device):
    start = torch.randn(5, 3, 2, 2, device=device).contiguous(memory_format=torch.channels_last)
    ours, theirs = (start.clone().requires_grad_() for _ in range(2))
    kind = torch.optim.AdamW if decay else torch.optim.Adam
    adam = Optimizer([ParameterGroup([ours], 0.1, decay)])
    reference = kind([theirs], 0.1, weight_decay=decay, fused=True)
    for _ in range(4):
        reference.zero_grad()
        (ours.sin().sum() + theirs.sin().sum()).backward()
        adam.step()
        reference.step()
    assert torch.equal(ours, theirs) and not torch.equal(ours, start)


@pytest.mark.end_to_end
def test_a_step_does_not_import_torchs_compiler():
    """That import would cost every worker seconds."""
    subprocess.run([sys.executable, "-c", ONE_STEP], check=True)
