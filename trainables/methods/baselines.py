"""Two baselines that are not made for partial labels: logistic regression and zero-shot scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

from search_spaces.baselines import logistic_space
from search_spaces.settings import DEFAULT_TEXT_MODEL, Setting
from trainables.methods.assume_negative import AssumeNegative
from trainables.methods.interface import Context, Method

if TYPE_CHECKING:
    from torch import Tensor


class LogisticRegression(AssumeNegative):
    """Σ cross-entropy + ‖W‖²/(2c) on standardised features, as scikit-learn defines it.

    Unknown labels count as negative. Images with no label at all are left out.
    """

    name = "logistic"
    parameters = (Setting("c", float, "inverse strength of the L2 penalty", above=0),)
    head_solver = "lbfgs"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._labelled = context.labels.bool().any(dim=1)

    def training_rows(self) -> Tensor | None:
        return self._labelled

    def penalty(self, weights: Tensor) -> Tensor | float:
        entries = self._labelled.sum() * weights.shape[1]
        return weights.square().sum(dim=(1, 2)) / (2 * self.context.parameters["c"] * entries)


class Untrained(AssumeNegative):
    """The head keeps its zero-shot initialisation, so this loss is never computed."""

    name = "zero_shot"
    head_solver = "none"


LOGISTIC = Method(
    "logistic",
    "converged logistic regression on frozen features, as a baseline",
    LogisticRegression,
    logistic_space,
)
ZERO_SHOT = Method(
    "zero_shot",
    "scores images by the class names, without training",
    Untrained,
    settings={"backbone": DEFAULT_TEXT_MODEL, "head": "patch", "head_init": "text"},
)
