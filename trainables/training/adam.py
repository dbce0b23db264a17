"""AdamW on torch's fused kernel.

torch.optim gives the same bits, but takes 2 s to import its compiler in every worker, and a
seventh of a small head's step in Python.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8


@dataclass(frozen=True)
class Group:
    parameters: Sequence[Tensor]
    lr: float
    weight_decay: float = 0


class Adam:
    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups
        self.lr_share, self.beta_1 = 1.0, _BETA_1
        # The kernel needs the moments in the parameter's own strides, which zeros_like keeps.
        self.state = {
            parameter: {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for group in groups
            for parameter in group.parameters
        }

    def restart(self) -> None:
        torch._foreach_zero_([tensor for own in self.state.values() for tensor in own.values()])

    @torch.no_grad()
    def step(self) -> None:
        """It uses up the gradients."""
        for group in self._groups:
            if not (parameters := [each for each in group.parameters if each.grad is not None]):
                continue
            steps, means, squares = map(
                list, zip(*(self.state[p].values() for p in parameters), strict=True)
            )
            torch._foreach_add_(steps, 1)
            torch._fused_adamw_(
                *(parameters, [each.grad for each in parameters], means, squares, [], steps),  # type: ignore[arg-type]
                lr=self.lr_share * group.lr,
                beta1=self.beta_1,
                beta2=_BETA_2,
                weight_decay=group.weight_decay,
                eps=_EPSILON,
                amsgrad=False,
                maximize=False,
            )
            for parameter in parameters:
                parameter.grad = None
