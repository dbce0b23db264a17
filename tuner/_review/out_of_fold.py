"""Scores each image with a ridge regression that saw neither it, its copies nor its group.

Ridge regression has a closed form, so all folds together cost about one pass over the features.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trainables.evaluation.metrics import mean_average_precision
from trainables.supervision.observed import POSITIVE

FOLDS = 5
_PENALTIES = (0.3, 1.0, 3.0, 10.0, 30.0)
"""The L2 penalties to choose from, as multiples of the number of standardised features."""


def assign_folds(units: np.ndarray, is_fitted: np.ndarray) -> np.ndarray:
    """Return each row's fold, `[N]`. Rows with the same number in `units` share a fold.

    Units are dealt out in a fixed random order, those with the most fitted rows first.
    """
    _, unit_of_row = np.unique(units, return_inverse=True)
    sizes = np.bincount(unit_of_row, is_fitted)
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    order = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    fold_of_unit = np.empty(len(sizes), np.int64)
    fold_of_unit[order] = np.arange(len(order)) % FOLDS
    return fold_of_unit[unit_of_row]


class FoldedRidge:
    """A ridge regression for each fold, on the fitted rows of the other folds.

    The factorisations depend on the features alone, so scoring other labels costs little.
    """

    def __init__(self, features: Tensor, is_fitted: np.ndarray, folds: np.ndarray) -> None:
        """`features` is `[N, D]`. The rows that `is_fitted` leaves out are only scored."""
        self._is_fitted = is_fitted
        self._folds = folds
        std, mean = torch.std_mean(features[is_fitted], dim=0, correction=0)
        self._features = (features - mean).div_(torch.where(std > 0, std, torch.inf))
        self._is_dual = is_fitted.sum() < features.shape[1]
        self._grams = {}
        if not self._is_dual:
            for fold in range(FOLDS):
                rows = self._features[is_fitted & (folds == fold)]
                self._grams[fold] = rows.T @ rows
        self._factors: dict[tuple[int, float], Tensor] = {}

    def scores(self, labels: np.ndarray) -> np.ndarray:
        """Return each row's scores from its fold's model: int8 `[N, C]` -> `[N, C]`.

        Unknown labels are fitted as negative, which scales a class's scores and keeps their order.
        All folds use the penalty that has the best mAP on the first.
        """
        positive = labels == POSITIVE
        first = self._folds == 0
        known = self._is_fitted[first]
        candidates = self._predict(0, positive, _PENALTIES)
        quality = [
            mean_average_precision(each[known], positive[first][known]) for each in candidates
        ]
        best = int(np.argmax(quality))
        scores = np.zeros(labels.shape, np.float32)
        scores[first] = candidates[best]
        for fold in range(1, FOLDS):
            scores[self._folds == fold] = self._predict(fold, positive, [_PENALTIES[best]])[0]
        return scores

    def _predict(self, fold: int, positive: np.ndarray, penalties: Sequence[float]) -> np.ndarray:
        """Return the scores of the fold's rows under each penalty: `[penalties, rows, C]`."""
        train = self._is_fitted & (self._folds != fold)
        rows = self._features[train]
        targets = torch.from_numpy(positive[train]).to(rows)
        targets -= targets.mean(dim=0)
        factors = self._factorise(fold, rows, penalties)
        if self._is_dual:
            weights = [rows.T @ torch.cholesky_solve(targets, factor) for factor in factors]
        else:
            moments = rows.T @ targets
            weights = [torch.cholesky_solve(moments, factor) for factor in factors]
        return (self._features[self._folds == fold] @ torch.stack(weights)).cpu().numpy()

    def _factorise(self, fold: int, rows: Tensor, penalties: Sequence[float]) -> list[Tensor]:
        """Return the Cholesky factor of the train rows' Gram matrix plus each penalty."""
        if missing := [each for each in penalties if (fold, each) not in self._factors]:
            others = [gram for other, gram in self._grams.items() if other != fold]
            gram = rows @ rows.T if self._is_dual else torch.stack(others).sum(dim=0)
            for penalty in missing:
                penalised = gram.clone()
                # The second term keeps fp32 accurate when there are far more rows than features.
                penalised.diagonal().add_(penalty * rows.shape[1] + 1e-3 * len(rows))
                self._factors[fold, penalty] = torch.linalg.cholesky(penalised)
        return [self._factors[fold, penalty] for penalty in penalties]
