"""What updates the weights: AdamW, the one-cycle schedule and the moving average of the weights.

`AdamW` calls torch's functional optimizer. The class `torch.optim.AdamW` gives the same bits, but
it imports torch's compiler, which costs every worker about 2 s.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.swa_utils import get_ema_multi_avg_fn

Model = TypeVar("Model", bound=nn.Module)
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8

_RISING_SHARE = 0.2
"""The share of a cycle's steps during which the learning rate rises."""
_FIRST_LR_FACTOR, _LAST_LR_FACTOR = 1 / 25, 1 / 25e4

_AUTO_EMA_EPOCHS = 0.65
"""How many epochs `ema=auto` averages over.

The annotation-cost paper's decay of 0.9997 averages over 6.5% of its run on COCO. This is the same
share of a run of 10 epochs.
"""


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that share a learning rate and a weight decay."""

    parameters: Sequence[Tensor]
    lr: float
    weight_decay: float = 0


class AdamW:
    """Fused AdamW. It is written as the optimizer of a plug-in is."""

    def __init__(self, groups: Sequence[dict[str, Any]]) -> None:
        self.param_groups = [{"beta_1": _BETA_1, **group} for group in groups]
        # The kernel needs the moments in the parameter's own strides, which zeros_like keeps.
        self.state = {
            parameter: {
                "step": torch.zeros((), device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
            for group in groups
            for parameter in group["params"]
        }

    @torch.no_grad()
    def step(self, scale: Tensor | None = None, skip: Tensor | None = None) -> None:
        """Update the parameters that have a gradient.

        The gradients are first divided by `scale`. If `skip` is 1, nothing is updated. Both are
        tensors on the device, so that the CPU need not wait for their values.
        """
        for group in self.param_groups:
            parameters = [each for each in group["params"] if each.grad is not None]
            if not parameters:
                continue
            states = [self.state[parameter] for parameter in parameters]
            adamw(
                params=parameters,
                grads=[each.grad for each in parameters],
                exp_avgs=[state["exp_avg"] for state in states],
                exp_avg_sqs=[state["exp_avg_sq"] for state in states],
                max_exp_avg_sqs=[],
                state_steps=[state["step"] for state in states],
                fused=True,
                grad_scale=scale,
                found_inf=skip,
                lr=group["lr"],
                beta1=group["beta_1"],
                beta2=_BETA_2,
                weight_decay=group["weight_decay"],
                eps=_EPSILON,
                amsgrad=False,
                maximize=False,
            )


class Optimizer:
    """Runs the optimizer that `build` makes from torch's parameter groups, and schedules it."""

    def __init__(
        self,
        groups: Sequence[ParameterGroup],
        build: Callable[[list[dict[str, Any]]], Any] = AdamW,
    ) -> None:
        self._groups = [group for group in groups if group.parameters]
        self._build = build
        self.inner: Any
        self.reset()

    @property
    def can_skip(self) -> bool:
        """Whether `step` takes the arguments of `AdamW.step`."""
        return isinstance(self.inner, AdamW)

    def reset(self) -> None:
        """Start again with a new optimizer."""
        self.inner = None  # Otherwise the moments would be in memory twice.
        self.inner = self._build(
            [
                {"params": list(each.parameters), "lr": each.lr, "weight_decay": each.weight_decay}
                for each in self._groups
            ]
        )
        self.first_groups = [
            {key: copy.deepcopy(value) for key, value in group.items() if key != "params"}
            for group in self.inner.param_groups
        ]
        """The options of each group before the first step."""

    def schedule(self, lr_factor: float, beta_1: float) -> None:
        """Scale each group's first rate. Only a group that has the option `beta_1` gets that."""
        for group, first in zip(self.inner.param_groups, self.first_groups, strict=True):
            group["lr"] = lr_factor * first["lr"]
            if "beta_1" in group:
                group["beta_1"] = beta_1

    def gradients(self) -> list[Tensor]:
        parameters = (each for group in self._groups for each in group.parameters)
        return [parameter.grad for parameter in parameters if parameter.grad is not None]

    def clear_gradients(self) -> None:
        for group in self._groups:
            for parameter in group.parameters:
                parameter.grad = None

    def step(self, **scaling: Tensor) -> None:
        """Update the parameters, and then clear their gradients."""
        self.inner.step(**scaling)
        self.clear_gradients()


def one_cycle(step: int, steps: int) -> tuple[float, float]:
    """Return the factor on the peak learning rate, and Adam's β₁, as torch's `OneCycleLR` does.

    `step` counts from 0. The schedule has no state, so a trial can resume at any step.
    """
    peak = _RISING_SHARE * steps - 1
    if step < peak:
        height = _cosine_ramp(step / peak)
        lowest = _FIRST_LR_FACTOR
    else:
        height = 1 - _cosine_ramp((step - peak) / (steps - 1 - peak))
        lowest = _LAST_LR_FACTOR
    return lowest + (1 - lowest) * height, 0.95 - 0.1 * height


def _cosine_ramp(progress: float) -> float:
    """Rise from 0 to 1 along half a cosine wave."""
    return (1 - math.cos(math.pi * progress)) / 2


def ema_decay(setting: float | str, steps_per_epoch: int) -> float:
    """Turn the setting `ema`, which is a number or `auto`, into the decay of each step."""
    if setting == "auto":
        return max(0.0, 1 - 1 / (_AUTO_EMA_EPOCHS * steps_per_epoch))
    return float(setting)


class MovingAverage(Generic[Model]):
    """A copy of a model that holds the exponential moving average (EMA) of its weights.

    Floating-point buffers are averaged too. Integer ones, such as batch norm's count of batches,
    are copied.
    """

    def __init__(self, source: Model) -> None:
        self.model = copy.deepcopy(source).requires_grad_(False)
        self._averages: list[Tensor] = []
        self._sources: list[Tensor] = []
        self._counters: list[tuple[Tensor, Tensor]] = []
        source_state = source.state_dict()
        for name, tensor in self.model.state_dict().items():
            if tensor.is_floating_point():
                self._averages.append(tensor)
                self._sources.append(source_state[name])
            else:
                self._counters.append((tensor, source_state[name]))

    def update(self, decay: float) -> None:
        get_ema_multi_avg_fn(decay)(self._averages, self._sources, None)
        for counter, source in self._counters:
            counter.copy_(source)
