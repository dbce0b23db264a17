"""Fitting a head on the whole train set at once, for a loss whose `head_solver` is not Adam."""

import numpy as np
import torch
from torch import Tensor

from trainables.methods.interface import Batch, Loss
from trainables.models.heads import Classifier
from trainables.training.batches import ReadBatches

_MOST_ITERATIONS = 1000
_MOST_ITERATIONS_OF_A_PATCH_HEAD = 100
"""Its maximum over tokens has kinks, so its gradient never comes near 0."""
_TOLERANCE = 1e-4
"""On the largest gradient of a class's mean loss, as in scikit-learn's LogisticRegression."""
_HISTORY = 20


def solve(model: Classifier, loss: Loss, read: ReadBatches) -> np.ndarray:
    """Minimise the loss of a pack of one, with its penalty. Give the value reached, as `[1]`."""
    labels, shown = loss.context.labels, loss.training_rows()
    rows = np.arange(len(labels)) if shown is None else np.flatnonzero(shown.cpu())
    classes, start = labels.shape[1], model.weight.detach().clone()

    def objective() -> Tensor:
        """The sum over classes, so that the tolerance does not depend on their number."""
        model.zero_grad()
        total = model.bias.new_zeros(1, dtype=torch.float64)
        for some, inputs in read(rows):
            part = loss(model(inputs), Batch.of(some, labels, 1)) * len(some) / len(rows)
            (classes * part).backward()
            total += part.detach()
        if isinstance(penalty := loss.penalty(model.weight - start), Tensor):
            (classes * penalty).backward()
            total += penalty.detach()
        return classes * total

    if loss.head_solver == "none":
        return np.zeros(1)
    torch.optim.LBFGS(
        model.parameters(),
        max_iter=_MOST_ITERATIONS_OF_A_PATCH_HEAD if model.reads_tokens else _MOST_ITERATIONS,
        tolerance_grad=_TOLERANCE,
        history_size=_HISTORY,
        line_search_fn="strong_wolfe",
    ).step(objective)
    return (objective() / classes).cpu().numpy()
