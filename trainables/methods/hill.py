"""Hill (Zhang et al. 2021): negatives that look positive may be wrong, so they weigh little."""

from __future__ import annotations

from typing import TYPE_CHECKING

from search_spaces.baselines import hill_space
from search_spaces.settings import Setting
from trainables.methods.interface import Batch, Loss, Method
from trainables.methods.terms import softplus

if TYPE_CHECKING:
    from torch import Tensor


class Hill(Loss):
    """The sum of −(1 − q)^γ·log q on positives, with q = σ(z − m), and (λ − p)·p² elsewhere."""

    name = "hill"
    parameters = (
        Setting("margin", float, "m: positives are scored this much lower", at_least=0),
        Setting("lambda", float, "λ: negatives cost (λ − p)·p²", at_least=1, default=1.5),
        Setting("gamma", float, "γ: the focus on hard positives", at_least=0, default=2.0),
    )

    def compute(self, logits: Tensor, batch: Batch) -> Tensor:
        shifted, p = logits - self.parameter("margin"), logits.sigmoid()
        # (1 − q)^γ as an exponential: the power's gradient is NaN once its base underflows.
        as_positive = (-self.parameter("gamma") * softplus(shifted)).exp() * softplus(-shifted)
        as_negative = (self.parameter("lambda") - p) * p.square()
        return as_positive.where(batch.positive, as_negative).sum(dim=(1, 2))


HILL = Method("hill", "an, with little weight on negatives that look positive", Hill, hill_space)
