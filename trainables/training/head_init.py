"""Initialises the heads, unless `head_init=torch` keeps torch's random initialisation.

Each loss is lowest at a different bias, and Adam moves a bias slowly. A head that starts far from
that bias uses its weights to make up for it. So each head starts at its own loss's best bias.
Otherwise a comparison of losses would mostly show which of them suits the initialisation.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from trainables.methods.interface import Batch, Loss
from trainables.models.class_names import ClassEmbeddings
from trainables.models.heads import Classifier
from trainables.training.batches import ReadBatches

_IMAGES_FOR_THE_BIAS = 1024
_LOWEST_BIAS, _HIGHEST_BIAS = -12.0, 4.0
_BISECTIONS = 16
_NAME_SLOPE_FACTOR = 0.2
"""Scales down the slopes of `class_name_slopes`. At full size, training mostly undoes them."""
_STANDARD_ERRORS = 4
"""How far above 0 the mean slope must lie for class names to be used.

Meaningless names pass this test by chance in fewer than one dataset in ten thousand.
"""


class HeadInitialiser:
    """Sets the weights and biases of a classifier's heads in place.

    `read` yields the train images, and `labels` holds their labels as `Context.labels` does.
    """

    def __init__(self, model: Classifier, read: ReadBatches, labels: Tensor) -> None:
        self._model = model
        self._read = read
        self._labels = labels
        self._logits = model.bias.new_zeros(1, 1).expand(labels.shape)
        """`[N, C]`: the train images' logits before `fit_bias`. They are equal for all heads."""

    @torch.no_grad()
    def zero_and_standardise(self) -> None:
        """Zero the heads, and standardise their features by the train split's mean and std."""
        if self._model.has_weight:
            self._model.weight.zero_()
        self._model.bias.zero_()
        if standardiser := self._model.standardiser:
            mean, std = _mean_and_std(inputs for _, inputs in self._read(None))
            standardiser.mean.copy_(mean)
            standardiser.std.copy_(std.where(std > 0, 1))

    @torch.no_grad()
    def set_zero_shot_weights(self, names: ClassEmbeddings) -> None:
        """Make each head the image–text model's own zero-shot classifier."""
        model = self._model
        vectors = torch.from_numpy(names.vectors).to(model.weight)
        weight = names.scale * (vectors - vectors.mean(dim=0))
        model.bias.fill_(0)
        if model.standardiser:  # The text embeddings match raw features, so undo the scaling.
            model.bias.add_(weight @ model.standardiser.mean)
            weight = weight * model.standardiser.std
        model.weight.copy_(weight)

    @torch.no_grad()
    def add_class_names(self, names: ClassEmbeddings) -> None:
        """Start from the zero-shot classifier, scaled by how well it finds observed positives."""
        model = self._model.eval()
        self.set_zero_shot_weights(names)
        scores = torch.cat([model(inputs)[0] for _, inputs in self._read(None)])
        mean, std = scores.mean(dim=0), scores.std(dim=0, correction=0).clamp(min=1e-6)
        standardised = (scores - mean) / std
        slopes = class_name_slopes(standardised.cpu().numpy(), (self._labels == 1).cpu().numpy())
        factor = _NAME_SLOPE_FACTOR * torch.from_numpy(slopes).float().to(std.device) / std
        model.weight.mul_(factor[:, None])
        model.bias.sub_(mean).mul_(factor)
        self._logits = (scores - mean) * factor

    def fit_bias(self, trial: int, loss: Loss) -> None:
        """Add to one trial's biases the constant that minimises `loss`, which has only that trial.

        The constant is found by bisection on the sign of the gradient.
        """
        loss.before_epoch(lambda: self._predictions(loss))
        rows = torch.arange(len(self._labels), device=self._labels.device)
        used = loss.training_rows()
        if used is not None:
            rows = rows[used]
        stride = math.ceil(len(rows) / _IMAGES_FOR_THE_BIAS)
        rows = rows[::stride]
        features = self._features(rows, loss)
        low, high = _LOWEST_BIAS, _HIGHEST_BIAS
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            logits = (self._logits[rows][None] + middle).requires_grad_()
            batch = Batch.of(rows, self._labels, 1, features=features)
            if loss.strong_view:
                batch = replace(batch, strong_logits=logits, strong_features=features)
            loss(logits, batch).sum().backward()
            if logits.grad is not None and logits.grad.sum() > 0:
                high = middle
            else:
                low = middle
        self._model.bias.data[trial] += (low + high) / 2

    def _predictions(self, loss: Loss) -> Iterator[tuple[Tensor, Batch]]:
        all_rows = torch.arange(len(self._labels), device=self._labels.device)
        for rows in all_rows.split(_IMAGES_FOR_THE_BIAS):
            batch = Batch.of(rows, self._labels, 1, features=self._features(rows, loss))
            yield self._logits[rows][None], batch

    @torch.no_grad()
    def _features(self, rows: Tensor, loss: Loss) -> Tensor | None:
        if not loss.reads_features:
            return None
        model, batches = self._model.eval(), self._read(rows.cpu().numpy())
        return torch.cat([model.logits_and_features(inputs)[1] for _, inputs in batches])


def _mean_and_std(batches: Iterator[Tensor]) -> tuple[Tensor, Tensor]:
    """Return each feature's mean and standard deviation, over all images and tokens."""
    sizes, means, variances = [], [], []
    for inputs in batches:
        features = inputs.flatten(0, -2).float()
        variance, mean = torch.var_mean(features, dim=0, correction=0)
        sizes.append(len(features))
        means.append(mean)
        variances.append(variance)
    shares = means[0].new_tensor(np.divide(sizes, sum(sizes)))
    mean = shares @ torch.stack(means)
    # The total variance is that within the batches plus that between them.
    variance = shares @ (torch.stack(variances) + (torch.stack(means) - mean).square())
    return mean, variance.sqrt()


def class_name_slopes(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Return the factor from each class's zero-shot score to its logit: `[C]`, at least 0.

    `scores` are `[N, C]`, with mean 0 and standard deviation 1 in each class. Linear discriminant
    analysis then gives the mean score of a class's positives as its slope. A rare class's slope is
    shrunk towards the mean slope (empirical Bayes). If the names as a whole do no better than
    chance, every slope is 0.
    """
    counts = positive.sum(axis=0)
    seen = counts > 0
    slopes = (scores * positive).sum(axis=0) / np.maximum(counts, 1)
    if seen.sum() < 2:
        return np.zeros_like(slopes)
    mean_slope, variance = slopes[seen].mean(), slopes[seen].var(ddof=1)
    sampling_variance = (1 / counts[seen]).mean()
    standard_error = np.sqrt(max(variance, sampling_variance) / seen.sum())
    if mean_slope < _STANDARD_ERRORS * standard_error:
        return np.zeros_like(slopes)
    between_classes = max(variance - sampling_variance, 0)
    own_weight = counts * between_classes / (counts * between_classes + 1)
    return np.asarray(np.maximum(own_weight * slopes + (1 - own_weight) * mean_slope, 0))
