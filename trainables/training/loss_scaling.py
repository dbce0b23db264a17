"""Dynamic loss scaling, without which small gradients round to zero in fp16.

The rule is that of `torch.amp.GradScaler`. That class is not used because it needs a `torch.optim`
optimizer, and does not expose its state as tensors that a checkpoint can restore in place.
"""

import torch
from torch import Tensor

from trainables.models.devices import is_apple
from trainables.training.optimizer import Optimizer

_FIRST_SCALE = 2.0**16
_LOWEST_SCALE = 2.0**-8
"""A gradient that is not finite even at this scale is applied, so the trial diverges as in fp32.

Otherwise every step would be skipped, and the untrained model's score would pass for a result.
"""
_STEPS_BEFORE_GROWTH = 2000


class LossScaler:
    """Multiplies the loss by a scale before the backward pass, and divides the gradients by it.

    A step whose gradients overflow is skipped, and halves the scale. A long run of steps without an
    overflow doubles it.
    """

    def __init__(self, optimizer: Optimizer, device: torch.device) -> None:
        self._optimizer = optimizer
        self._scale = torch.full((), _FIRST_SCALE, device=device)
        self._good_steps = torch.zeros((), dtype=torch.int32, device=device)

    @property
    def state(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint must hold."""
        return {"scale": self._scale, "good_steps": self._good_steps}

    def step(self, loss: Tensor, retry: bool) -> None:
        """Run the backward pass and the optimizer's step.

        With `retry`, an overflow repeats the backward pass at a lower scale and skips nothing. That
        waits for the device, so it is meant for the first step of an epoch. It keeps a short run
        from losing its first steps while the scale falls to a value that suits the loss.
        """
        overflow = self._backward(loss, keep_graph=retry)
        while retry and overflow:
            self._optimizer.clear_gradients()
            self._update_scale(overflow)
            overflow = self._backward(loss, keep_graph=True)
        # Not every release of the fused kernel for MPS reads these two arguments.
        if self._optimizer.can_skip and not is_apple(self._scale.device):
            self._optimizer.step(scale=self._scale, skip=overflow.float())
        elif overflow:
            self._optimizer.clear_gradients()
        else:
            for gradient in self._optimizer.gradients():
                gradient.div_(self._scale)
            self._optimizer.step()
        self._update_scale(overflow)

    def _backward(self, loss: Tensor, keep_graph: bool) -> Tensor:
        """Compute the scaled gradients, and return whether a lower scale is needed."""
        (loss * self._scale).backward(retain_graph=keep_graph)
        norm = torch.nn.utils.get_total_norm(self._optimizer.gradients())
        return ~norm.isfinite() & (self._scale > _LOWEST_SCALE)

    def _update_scale(self, overflow: Tensor) -> None:
        self._good_steps.add_(1).masked_fill_(overflow, 0)
        grows = self._good_steps == _STEPS_BEFORE_GROWTH
        self._good_steps.masked_fill_(grows, 0)
        self._scale.copy_((self._scale / 2).where(overflow, self._scale))
        self._scale.copy_((self._scale * 2).where(grows, self._scale))
