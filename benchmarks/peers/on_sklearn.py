"""Logistic regression in scikit-learn, with its C chosen on the validation split."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trainables.evaluation.metrics import mean_average_precision
from trainables.supervision.observed import Supervision

C_GRID = (1e-4, 1e-3, 1e-2, 1e-1, 1)


class Fit(NamedTuple):
    c: float
    val_map: float
    test_map: float


def tuned_logistic_regression(features: Mapping[str, np.ndarray], labels: Supervision) -> Fit:
    """Fit one classifier for each class on all cores, taking unknown labels as negative."""
    from joblib.externals.loky import get_reusable_executor
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(features["train"])
    train, val, test = (scaler.transform(features[split]) for split in ("train", "val", "test"))
    models = {
        c: OneVsRestClassifier(LogisticRegression(C=c, max_iter=1000), n_jobs=-1).fit(
            train, labels.train == 1
        )
        for c in C_GRID
    }
    # Otherwise joblib's idle workers would keep the process alive for minutes.
    get_reusable_executor(reuse=True).shutdown(wait=False)
    scores = {
        c: mean_average_precision(model.decision_function(val), labels.val)
        for c, model in models.items()
    }
    best = max(scores, key=scores.__getitem__)
    test_map = mean_average_precision(models[best].decision_function(test), labels.test)
    return Fit(best, scores[best], test_map)
