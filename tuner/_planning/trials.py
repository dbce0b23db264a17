"""Describes a trial as a chain of one-epoch segments, and computes each segment's key."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from search_spaces.metrics import MAP
from search_spaces.settings import Value
from trainables.io.fingerprints import fingerprint
from trainables.methods.interface import SCHEDULE_KNOWLEDGE, Loss, Method
from trainables.training.recipe import LOOP_VERSION, Inputs, Setup
from trainables.worker.segments import score_key
from tuner._planning.specs import TrialSpec


@dataclass(frozen=True)
class Phase:
    """The epochs that a trial trains with one loss. A method with a warm-up has two phases."""

    loss: type[Loss]
    parameters: Mapping[str, Value]
    epochs: range
    assumed: Mapping[str, Value]
    """The settings from which a worker, given the labels, computes `knowledge` again."""
    knowledge: Mapping[str, np.ndarray]
    """What the loss is told beyond the labels, such as the mean number of labels an image has."""
    cycle: range | None
    """The epochs that the one-cycle schedule spans, if the trial uses it."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One configuration of a method, on one seed."""

    method: Method
    settings: Mapping[str, Value]
    spec: TrialSpec
    phases: tuple[Phase, ...]
    keys: tuple[str, ...]
    """The key of each segment: `keys[e - 1]` names epoch e."""
    metric: str
    """The metric by which epochs and trials are compared. It is not part of any key."""

    @property
    def single_validation(self) -> bool:
        """Whether they are compared on one positive for each validation image."""
        return self.settings["validation"] == "single"

    @property
    def fork(self) -> int:
        """The number of warm-up epochs before the last phase."""
        return self.phases[-1].epochs.start - 1

    def score_key(self, key: str) -> str:
        """Name the scores of the epoch with this key on the dataset's present test split."""
        return score_key(key, self.spec.new_test_set)

    def phase_at(self, epoch: int) -> Phase:
        return next(phase for phase in self.phases if epoch in phase.epochs)

    def setup(self, phase: Phase, inputs: Inputs) -> Setup:
        """Return what a worker needs to train this phase."""
        spec = self.spec
        parts = self.method.parts.with_values(self.settings)
        return Setup(
            spec.recipe, inputs, phase.loss, phase.assumed, phase.cycle, spec.backbone, parts
        )

    def checkpoint_bytes(self, epoch: int) -> int:
        spec = self.spec
        images, classes = spec.data.supervision.train.shape
        parameters = (spec.width + 1) * classes
        if spec.backbone and not spec.recipe.frozen:
            parameters += spec.backbone.parameters
        # Each weight is stored with Adam's two moments, and with its moving average if it has one.
        copies = 4 if spec.recipe.ema else 3
        # A loss may keep one count for each image, and a table with an entry for each class.
        loss_state = images * (8 + classes * self.phase_at(epoch).loss.state_bytes)
        return 4 * copies * parameters + loss_state


def make_trial(
    method: Method, settings: Mapping[str, Value], spec: TrialSpec, metric: str = MAP
) -> Trial:
    """Build the trial. Each key hashes the key before it, so equal beginnings have equal keys."""
    last_epochs = [int(settings["warmup_epochs"])] if method.warmup else []
    last_epochs.append(int(settings["epochs"]) if method.has_epochs else 1)
    phases: list[Phase] = []
    keys = [fingerprint(LOOP_VERSION, spec.recipe.identity())]
    for loss, last_epoch in zip(method.losses, last_epochs, strict=True):
        phase = _make_phase(loss, range(len(keys), last_epoch + 1), settings, spec)
        phases.append(phase)
        # Under a constant rate, an epoch does not depend on how many follow it.
        length = [len(phase.cycle)] if phase.cycle else []
        identity = fingerprint(loss.name, loss.version, phase.parameters, phase.knowledge, *length)
        for epoch in phase.epochs:
            keys.append(fingerprint(keys[-1], identity, epoch))
    return Trial(method, settings, spec, tuple(phases), tuple(keys[1:]), metric)


def _make_phase(
    loss: type[Loss], epochs: range, settings: Mapping[str, Value], spec: TrialSpec
) -> Phase:
    schedule = {name: settings[name] for name in SCHEDULE_KNOWLEDGE if name in loss.knows}
    known = {**spec.knowledge, **schedule}
    return Phase(
        loss=loss,
        parameters={setting.name: settings[setting.name] for setting in loss.parameters},
        epochs=epochs,
        assumed={**spec.assumed, **schedule},
        knowledge={name: np.asarray(known[name]) for name in loss.knows},
        cycle=epochs if spec.recipe.schedule == "one-cycle" else None,
    )
