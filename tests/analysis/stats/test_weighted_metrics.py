import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.stats.uncertainty import bootstrap_weights
from analysis.stats.weighted_metrics import weighted_average_precisions, weighted_metric
from search_spaces.metrics import LABELS
from trainables.evaluation.metrics import score_test_split


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 30))
def test_weights_give_every_metric_of_the_resampled_images(seed, images):
    generator = np.random.default_rng(seed)
    arrays = {
        "test_logits": generator.integers(-2, 3, size=(images, 5)).astype(np.float32),
        "test_labels": generator.random((images, 5)) < [0, 0.1, 0.3, 0.5, 1],
        "val_thresholds": generator.random(5),
        "classes": np.array(list("abcde")),
    }
    weights = bootstrap_weights(images)[:, :2]
    by_metric = {name: weighted_metric(name, arrays, weights, False) for name in LABELS}
    aps = weighted_average_precisions(arrays["test_logits"], arrays["test_labels"], weights)
    for sample, counts in enumerate(weights.T.astype(int)):
        rows = np.repeat(np.arange(images), counts)
        assert len(rows) == images
        resampled = {key: arrays[key][rows] for key in ("test_logits", "test_labels")}
        expected = score_test_split(arrays | resampled)
        assert {name: by_metric[name][sample] for name in LABELS} == pytest.approx(expected.by_name)
        assert aps[:, sample] == pytest.approx(list(expected.class_aps.values()))

    once = np.ones((images, 1), np.float32)
    skipping = {name: weighted_metric(name, arrays, once, True)[0] for name in LABELS}
    assert skipping == pytest.approx(score_test_split(arrays, skip_empty_classes=True).by_name)
