"""Finds the epochs that were trained before a dataset's test split changed.

A key hashes the whole dataset, although training never reads the test split. So a trial has one
chain of keys for each test split that its train and validation images have had, and all the chains
stand for the same epochs. The trial goes on with the chain that has the most epochs trained.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np

from trainables.data.dataset import Split
from trainables.data.splits import dataset_fingerprint, input_fingerprint
from trainables.io.fingerprints import fingerprint
from trainables.worker.segments import KnownDataset
from tuner._planning.resolver import SpecResolver
from tuner._planning.selection import outcome_of
from tuner._planning.specs import SupervisedData
from tuner._planning.trials import Trial, make_trial
from tuner._workspace.ledger import Ledger
from tuner._workspace.winners import Winner, all_winners


@dataclass
class _Found:
    """What has been looked up for the sweeps of one command on one dataset."""

    datasets: dict[str, list[KnownDataset]] = field(default_factory=dict)
    """The earlier datasets, by the present one's fingerprint."""
    recipe_data: dict[tuple[str, str], str] = field(default_factory=dict)
    """`Recipe.data`, by its present value and an earlier dataset's fingerprint."""


_found: WeakKeyDictionary[SpecResolver, _Found] = WeakKeyDictionary()


def trial_with_most_epochs(own: Trial, resolver: SpecResolver, ledger: Ledger) -> Trial:
    """Return the trial under the keys that have the most epochs. A tie goes to its own keys."""
    data = own.spec.data
    found = _found.setdefault(resolver, _Found())
    if data.dataset_fingerprint not in found.datasets:
        found.datasets[data.dataset_fingerprint] = _earlier_datasets(data, resolver, ledger)
    trials = [own]
    for earlier in found.datasets[data.dataset_fingerprint]:
        key = data.fingerprint, earlier.fingerprint
        if key not in found.recipe_data:
            found.recipe_data[key] = _recipe_data(data, earlier)
        recipe = replace(own.spec.recipe, data=found.recipe_data[key], source=_source(own, earlier))
        spec = replace(own.spec, recipe=recipe, new_test_set=data.dataset_fingerprint)
        trials.append(make_trial(own.method, own.settings, spec, own.metric))
    if len(trials) == 1:
        return own
    return max(trials, key=lambda trial: len(outcome_of(trial, ledger.segment, {}).curve))


def _recipe_data(data: SupervisedData, earlier: KnownDataset) -> str:
    """Return the `SupervisedData.fingerprint` that the same labels had on the earlier dataset."""
    labels = data.supervision
    bought = [labels.rows, labels.val] if labels.rows else []
    return fingerprint(earlier.fingerprint, labels.train, labels.val_single, *bought)


def _source(trial: Trial, earlier: KnownDataset) -> str:
    """Return the cache that the earlier dataset had, since test images count towards `cache_gb`."""
    recipe, splits = trial.spec.recipe, trial.spec.data.splits
    if recipe.frozen:
        return recipe.source
    images = len(splits["train"]) + len(splits["val"]) + earlier.test_size
    fits = images * 3 * recipe.resolution**2 <= 1e9 * float(trial.settings["cache_gb"])
    return "raw" if fits else "jpeg"


def _earlier_datasets(
    data: SupervisedData, resolver: SpecResolver, ledger: Ledger
) -> list[KnownDataset]:
    """Return the datasets that were trained on, and differ from this one only in their test."""
    if not ledger.has_segments():
        return []
    recorded = ledger.datasets()
    known = {data.dataset_fingerprint, *(each.fingerprint for each in recorded)}
    unrecorded = {
        winner.data_fingerprint: winner
        for winner in all_winners(ledger.workspace)
        if winner.data_fingerprint not in known and not winner.members
    }
    candidates = [each for each in recorded if each.fingerprint != data.dataset_fingerprint]
    for winner in unrecorded.values():
        candidates += _recovered(winner, data, resolver, ledger)
    same_training = (each for each in candidates if each.training == data.known_dataset.training)
    return sorted(same_training, key=lambda each: each.fingerprint)


def _recovered(
    winner: Winner, data: SupervisedData, resolver: SpecResolver, ledger: Ledger
) -> Iterator[KnownDataset]:
    """Yield the dataset of an earlier release's winner, if only test images were added since.

    Such a release recorded no `KnownDataset`, but the winner's scores list its test images. If the
    present dataset with only those has the winner's fingerprint, nothing else has changed.
    """
    key = winner.seeds[0].key
    if not ledger.has_test_logits(key):
        return
    scores = ledger.folder.weighted_scores([(1, key)], "test")
    test = _earlier_test(data.splits["test"], scores["test_ids"].tolist(), scores["test_labels"])
    if test is None:
        return
    inputs = {**data.input_fingerprints, "test": input_fingerprint(test, resolver.digests)}
    splits = {**data.splits, "test": test}
    if dataset_fingerprint(resolver.dataset.classes, splits, inputs) == winner.data_fingerprint:
        yield KnownDataset(data.known_dataset.training, winner.data_fingerprint, len(test))


def _earlier_test(test: Split, ids: list[str], labels: np.ndarray) -> Split | None:
    """Return the images with these ids and labels, or None if some are gone or nothing is new."""
    row_of = {name: row for row, name in enumerate(test.ids)}
    if not all(name in row_of for name in ids):
        return None
    if tuple(ids) == test.ids and np.array_equal(labels, test.labels):
        return None
    return replace(test.take(np.array([row_of[name] for name in ids])), labels=labels)
