import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

from search_spaces.metrics import LABELS
from trainables.evaluation.metrics import (
    average_precisions,
    mean_average_precision,
    score_test_split,
    validation_metrics,
)
from trainables.evaluation.thresholds import by_f1, probabilities


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 5), st.sampled_from([1, 3, 10**9]))
def test_equals_scikit_learn_ties_included(seed, images, classes, levels):
    generator = np.random.default_rng(seed)
    scores = generator.integers(levels, size=(images, classes)) / levels - 0.5
    positive = generator.random((images, classes)) < generator.random()
    positive[generator.integers(images)] = True
    expected = [
        100 * average_precision_score(y, s) for y, s in zip(positive.T, scores.T, strict=True)
    ]
    np.testing.assert_allclose(average_precisions(scores, positive), expected, atol=1e-9)


def test_a_class_with_no_positive_counts_as_zero():
    positive = np.array([[True, False], [False, False]])
    assert mean_average_precision(np.array([[2, 1], [1, 2]]), positive) == pytest.approx(50)


def random_split(generator, images, classes):
    """Logits with ties, a class without positives and one without negatives."""
    positive = generator.random((images, classes)) < generator.uniform(0.02, 0.5, classes)
    positive[:, 0], positive[:, 1], positive[:2, 2] = False, True, (True, False)
    logits = generator.normal(positive - 0.8).round(generator.integers(0, 4))
    return logits.astype(np.float32), positive


def from_scikit_learn(logits, positive, thresholds, counted):
    top_3 = np.zeros_like(positive)
    np.put_along_axis(top_3, np.argsort(-logits, kind="stable")[:, :3], True, axis=1)
    defined = positive.any(axis=0) & ~positive.all(axis=0)
    columns = np.flatnonzero(defined)
    expected = {"auc": np.mean([roc_auc_score(positive[:, c], logits[:, c]) for c in columns])}
    scores = probabilities(logits)
    for ending, predicted in {
        "": scores > 0.5,
        "_tuned": scores > thresholds,
        "_top3": top_3,
    }.items():
        for letter, average, labels in (("c", "macro", counted), ("o", "micro", None)):
            values = precision_recall_fscore_support(
                positive, predicted, labels=labels, average=average, zero_division=0
            )
            names = (f"{letter}{kind}{ending}" for kind in ("p", "r", "f1"))
            expected |= zip(names, values[:3], strict=True)
        both = expected[f"cp{ending}"], expected[f"cr{ending}"]
        expected[f"cf1_harmonic{ending}"] = statistics.harmonic_mean(both)
    return {name: 100 * value for name, value in expected.items()}


@pytest.mark.parametrize("seed", range(6))
def test_every_metric_equals_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    classes = generator.integers(3, 12)
    val_logits, val = random_split(generator, 70, classes)
    logits, positive = random_split(generator, 50, classes)
    thresholds = by_f1(probabilities(val_logits), val)
    (found,) = validation_metrics(val_logits, val)
    assert found.pop("map") == mean_average_precision(val_logits, val)
    assert found == pytest.approx(from_scikit_learn(val_logits, val, thresholds, None))

    names = np.array([f"class {index}" for index in range(classes)])
    stored = {"classes": names, "val_logits": val_logits, "val_labels": val}
    stored |= {"test_logits": logits, "test_labels": positive}
    present = np.flatnonzero(positive.any(axis=0))
    aps = {names[c]: 100 * average_precision_score(positive[:, c], logits[:, c]) for c in present}
    for counted, class_aps in ((None, dict.fromkeys(names, 0) | aps), (present, aps)):
        found = score_test_split(stored, skip_empty_classes=counted is not None)
        expected = from_scikit_learn(logits, positive, thresholds, counted)
        expected["map"] = statistics.fmean(class_aps.values())
        assert found.by_name.keys() == LABELS.keys()
        assert found.by_name == pytest.approx(expected)
        assert found.class_aps == pytest.approx(class_aps)


def test_labels_without_any_positive_give_finite_scores():
    (found,) = validation_metrics(np.zeros((4, 2), np.float32), np.zeros((4, 2), bool))
    assert found == {**dict.fromkeys(LABELS, 0), "auc": 50}
