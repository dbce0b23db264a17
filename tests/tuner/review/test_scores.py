"""The maths of a review: folds, ridge scores, probabilities and the choice of images."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from tuner._review import out_of_fold
from tuner._review.calibration import calibrate
from tuner._review.out_of_fold import FOLDS, FoldedRidge, assign_folds
from tuner._review.ranking import doubts, largest_entries, most_worth_labelling


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=1, max_size=60))
def test_a_unit_is_in_one_fold_and_the_fitted_ones_fill_every_fold(rows):
    units, is_fitted = map(np.array, zip(*rows, strict=True))
    folds = assign_folds(units, is_fitted)
    assert len(set(zip(units, folds, strict=True))) == len(set(units))
    assert len(set(folds[is_fitted])) == min(FOLDS, len(set(units[is_fitted])))


@pytest.mark.parametrize("width", [8, 90], ids=["primal", "dual"])
def test_scores_are_a_ridge_regression_on_the_other_folds_fitted_rows(width, monkeypatch):
    monkeypatch.setattr(out_of_fold, "_PENALTIES", (1.0,))
    generator = np.random.default_rng(0)
    features = generator.normal(3, 2, (60, width)).astype(np.float32)
    labels = generator.integers(-1, 2, (60, 3)).astype(np.int8)
    is_fitted = np.arange(60) < 50
    folds = assign_folds(np.arange(60), is_fitted)
    scores = FoldedRidge(torch.from_numpy(features), is_fitted, folds).scores(labels)

    standard = (features - features[:50].mean(axis=0)) / features[:50].std(axis=0)
    for fold in range(FOLDS):
        train = is_fitted & (folds != fold)
        rows, targets = standard[train], labels[train] == 1
        gram = rows.T @ rows + (width + 1e-3 * len(rows)) * np.eye(width)
        weights = np.linalg.solve(gram, rows.T @ (targets - targets.mean(axis=0)))
        assert scores[folds == fold] == pytest.approx(standard[folds == fold] @ weights, abs=1e-4)


@pytest.mark.parametrize("known_share", [1, 0.3])
def test_probabilities_match_those_that_made_the_labels(known_share):
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(6000, 4))
    true = expit(4 * np.arcsinh(scores) - np.arange(1, 5))
    labels = np.where(generator.random(true.shape) < true, 1, -1).astype(np.int8)
    labels[generator.random(true.shape) > known_share] = 0
    found = calibrate(scores, labels, np.ones(6000, bool))
    assert np.abs(found.from_image - true).mean() < 0.02
    assert (found.given_label > found.from_image)[labels == 1].all()
    assert (found.given_label < found.from_image)[labels == -1].all()


def test_the_positives_of_a_class_that_is_too_rare_to_learn_are_not_doubted():
    labels = np.array([[1, 1]] * 4 + [[1, -1], [0, 0]])
    expected = [[0.75, 0]] * 4 + [[0.75, 0.25], [0.25, 0.25]]
    assert doubts(np.full((6, 2), 0.25), labels).tolist() == expected


def test_constant_scores_and_a_class_without_a_positive_give_finite_probabilities():
    labels = np.array([[1, -1, 1], [0, 0, 1], [-1, -1, 1]], np.int8)
    found = calibrate(np.zeros((3, 3)), labels, np.ones(3, bool))
    assert np.isfinite([found.from_image, found.given_label]).all()


@given(st.integers(0, 1000), st.integers(1, 30))
def test_the_largest_entries_are_those_of_a_stable_sort(seed, count):
    generator = np.random.default_rng(seed)
    values, allowed = generator.integers(5, size=(6, 4)), generator.random((6, 4)) < 0.7
    entries = sorted(map(tuple, np.argwhere(allowed)), key=lambda entry: -values[entry])
    assert largest_entries(values, allowed, count) == entries[:count]


def test_picks_go_to_the_uncertain_clusters_that_have_no_labelled_row():
    clusters = np.repeat(np.arange(4), 10)
    features = np.eye(4)[clusters] + np.random.default_rng(0).normal(0, 0.02, (40, 4))
    is_done = np.arange(40) == 0
    weights = np.array([9.0, 1, 3, 2])[clusters]
    picks = most_worth_labelling(features, weights, ~is_done, is_done, 100)
    assert clusters[picks[:3]].tolist() == [2, 3, 1]
    assert sorted(picks) == list(range(1, 40))
