"""Fits a head on the whole train set with L-BFGS, for a loss whose `head_solver` is not Adam."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from trainables.methods.interface import Batch, Loss
from trainables.models.heads import Classifier
from trainables.training.batches import ReadBatches
from trainables.training.preconditioner import Preconditioner

_MAX_ITERATIONS = 1000
_MAX_PATCH_HEAD_ITERATIONS = 100
"""A patch head's maximum over tokens is not smooth, so its fit never meets the tolerance."""
_GRADIENT_TOLERANCE = 1e-4
"""The fit ends when no gradient of a class's mean loss is larger, as in scikit-learn."""
_PRECONDITIONED_TOLERANCE = 3e-4
"""The same for preconditioned gradients, which are larger. It reaches as low a loss."""
_HISTORY_SIZE = 20
_IMAGES_FOR_THE_PRECONDITIONER = 4096


def solve_head(model: Classifier, loss: Loss, read: ReadBatches) -> np.ndarray:
    """Minimise one trial's loss plus its penalty, and return the value reached, as `[1]`.

    With `head_solver = "none"`, the head keeps its initial weights and the value is 0.
    """
    if loss.head_solver == "none":
        return np.zeros(1)
    labels, used = loss.context.labels, loss.training_rows()
    all_rows = np.arange(len(labels)) if used is None else np.flatnonzero(used.cpu())
    classes = labels.shape[1]
    initial_weight = model.weight.detach().clone()

    def objective() -> Tensor:
        """Sum over the classes, so that the tolerance does not depend on their number."""
        model.zero_grad()
        parts = []
        for rows, inputs in read(all_rows):
            part = loss(model(inputs), Batch.of(rows, labels, 1)) * len(rows) / len(all_rows)
            (classes * part).backward()
            parts.append(part.detach())
        penalty = loss.penalty(model.weight - initial_weight)
        if isinstance(penalty, Tensor):
            (classes * penalty).backward()
            parts.append(penalty.detach())
        # The sum is taken on the CPU, because not every GPU has float64.
        total = torch.zeros(1, dtype=torch.float64)
        for part in torch.cat(parts).cpu():
            total += part
        return classes * total

    if model.reads_tokens or model.decoder is not None:
        iterations = _MAX_PATCH_HEAD_ITERATIONS if model.reads_tokens else _MAX_ITERATIONS
        _minimise(objective, list(model.parameters()), iterations, _GRADIENT_TOLERANCE)
    else:
        _fit_linear_head(model, objective, _preconditioner_for(model, loss, read, all_rows))
    return (objective() / classes).numpy()


def _minimise(
    objective: Callable[[], Tensor], variables: Sequence[Tensor], iterations: int, tolerance: float
) -> None:
    torch.optim.LBFGS(
        variables,
        max_iter=iterations,
        tolerance_grad=tolerance,
        history_size=_HISTORY_SIZE,
        line_search_fn="strong_wolfe",
    ).step(objective)


def _fit_linear_head(
    model: Classifier, objective: Callable[[], Tensor], precondition: Preconditioner
) -> None:
    """Minimise `objective`, which leaves its gradients in the model, over rescaled variables."""
    initial_weight, initial_bias = model.weight.detach().clone(), model.bias.detach().clone()
    weight, bias = torch.zeros_like(initial_weight), torch.zeros_like(initial_bias)

    @torch.no_grad()
    def update_model() -> None:
        weight_change, bias_change = precondition(weight, bias)
        model.weight.copy_(initial_weight + weight_change)
        model.bias.copy_(initial_bias + bias_change)

    def rescaled_objective() -> Tensor:
        update_model()
        value = objective()
        assert model.weight.grad is not None and model.bias.grad is not None
        weight.grad, bias.grad = precondition(model.weight.grad, model.bias.grad)
        return value

    _minimise(rescaled_objective, [weight, bias], _MAX_ITERATIONS, _PRECONDITIONED_TOLERANCE)
    update_model()


def _preconditioner_for(
    model: Classifier, loss: Loss, read: ReadBatches, rows: np.ndarray
) -> Preconditioner:
    sample = rows[:: math.ceil(len(rows) / _IMAGES_FOR_THE_PRECONDITIONER)]
    with torch.no_grad():
        features = torch.cat([model.logits_and_features(inputs)[1] for _, inputs in read(sample)])
    # The added positive and negative give a class without labels a finite scale.
    frequencies = ((loss.context.labels == 1).sum(dim=0) + 1) / (len(rows) + 2)
    # A penalty of ridge·w²/2 on each weight is `ridge` times half their number at w = 1.
    penalty = loss.penalty(torch.ones_like(model.weight))
    total = float(penalty.cpu() if isinstance(penalty, Tensor) else penalty)
    return Preconditioner(features, frequencies, ridge=2 * total / features.shape[1])
