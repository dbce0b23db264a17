"""An exponential moving average of a model, which teaches and is evaluated."""

import copy

import torch
from torch import Tensor, nn

_AUTO_HORIZON = 0.65
"""In epochs. On COCO, 0.9997 looks back over 6.5% of the paper's run; this is that share of 10."""


def decay_of(setting: float | str, steps_an_epoch: int) -> float:
    if setting == "auto":
        return max(0.0, 1 - 1 / (_AUTO_HORIZON * steps_an_epoch))
    return float(setting)


class Average:
    def __init__(self, source: nn.Module) -> None:
        self.model = copy.deepcopy(source).requires_grad_(False)
        self._floats: tuple[list[Tensor], list[Tensor]] = [], []
        self._counters: list[tuple[Tensor, Tensor]] = []
        for own, theirs in zip(
            *(m.state_dict().values() for m in (self.model, source)), strict=True
        ):
            if own.is_floating_point():
                self._floats[0].append(own)
                self._floats[1].append(theirs)
            else:
                self._counters.append((own, theirs))

    def update(self, decay: float) -> None:
        torch._foreach_lerp_(*self._floats, 1 - decay)
        for own, theirs in self._counters:
            own.copy_(theirs)
