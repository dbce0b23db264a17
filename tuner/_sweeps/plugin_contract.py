"""What every method must do, checked by training it for a few epochs on 40 images of `digits`.

`tuner.plugin.check` offers these checks to the authors of plug-ins, and the tests run them on every
built-in method.
"""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from search_spaces.errors import UnsuitableMethodError, UserError
from search_spaces.settings import Value
from trainables.io.storage import Folder
from trainables.methods.interface import Batch
from trainables.models.devices import CPU
from trainables.plugins.loading import describe_failure
from trainables.training.loop import Pack
from trainables.training.recipe import Setup
from trainables.training.state import member_state, restore_member
from trainables.worker.checkpoints import load_checkpoint, save_checkpoint
from trainables.worker.segments import SegmentFolder
from tuner._planning.search import find_method
from tuner._planning.trials import Phase
from tuner._requests import Request
from tuner._sweeps.builder import open_builder

_SMALL: dict[str, Value] = {"subsample": 0.05, "epochs": 4, "precision": "fp32", "resolution": 32}
"""40 train images make two full batches and a short one."""
_LARGE_LOGIT = 100.0
_PACK_SIZE = 3


class _BrokenRuleError(UserError):
    """The method ran, and did not do what a rule demands."""


@dataclass(frozen=True)
class _Subject:
    """One trial of the method, with its caches built."""

    phases: Sequence[tuple[Setup, Phase]]
    grids: Mapping[str, Sequence[Value]]
    scratch: Path

    def pack(self, phase: int = -1, restoring: bool = False) -> Pack:
        setup, of_phase = self.phases[phase]
        return Pack(setup, [of_phase.parameters], CPU, restoring)


def check_contract(
    name: str, plugins: Iterable[str], settings: Mapping[str, object], folder: Path
) -> list[str]:
    """Return the rules that the method was found to keep, or raise `UserError` for the others."""
    plugins = tuple(plugins)
    method = find_method(name, plugins)
    if not method.has_epochs:
        raise UnsuitableMethodError(f"{name} is not trained in epochs, so no rule applies to it.")
    backbone = {} if method.parts.backbone else {"backbone": "tiny"}
    given = {**_SMALL, **backbone, **settings}
    rules = {"tiny": [_is_finite, _follows_the_labels, _resumes, _sees_no_hidden_label]}
    if not method.why_it_needs_images:
        rules["probe"] = [_resumes, *([_packs] if method.parts.can_be_packed else [])]
    kept, broken = [], []
    for preset, of_preset in rules.items():
        request = Request("sweep", "digits", name, preset=preset, plugins=plugins, settings=given)
        subject = _subject_of(replace(request, workspace=folder, gpus_per_trial=0), folder)
        for rule in of_preset:
            title = f"{_TITLES[rule]} ({'frozen' if preset == 'probe' else 'fine-tuned'})"
            try:
                rule(subject)
            except _BrokenRuleError as error:
                broken.append(f"- {title}: {error}")
            except Exception as error:
                broken.append(f"- {title}: {describe_failure(error, name)}")
            else:
                kept.append(title)
    if broken:
        raise UserError("\n".join([f"{name} breaks these rules:", *broken]))
    return kept


def _subject_of(request: Request, scratch: Path) -> _Subject:
    with open_builder(request) as builder:
        sweep = builder.build(request)
        # Any winner will do. A warm-up is given two epochs.
        trial = sweep.planner.plan(guess=lambda stage: (0, 2)).current.outcomes[0].trial
        inputs = builder.context.caches.inputs_for(trial.spec)
    phases = [(trial.setup(phase, inputs), phase) for phase in trial.phases]
    return _Subject(phases, sweep.search.grids, scratch)


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise _BrokenRuleError(problem)


def _loss_and_gradient(pack: Pack, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Call the loss as if the first train images had these logits `[B, C]` and labels."""
    rows = torch.arange(len(labels))
    batch = Batch.of(rows, labels, epoch=3)
    leaf = logits[None].clone().requires_grad_()
    if pack.loss.reads_features:
        features = next(pack.train_predictions(3))[1].features
        batch = replace(batch, features=features[rows] if features is not None else None)
    if pack.loss.strong_view:
        batch = replace(batch, strong_logits=-leaf.detach().float(), strong_features=batch.features)
    value = pack.loss(leaf.clone(), batch)
    value.sum().backward()
    return value.detach(), torch.zeros_like(logits) if leaf.grad is None else leaf.grad[0]


def _ready_for_batches(subject: _Subject) -> Pack:
    pack = subject.pack()
    pack.loss.before_epoch(lambda: pack.train_predictions(3))
    return pack


def _is_finite(subject: _Subject) -> None:
    pack = _ready_for_batches(subject)
    classes = len(pack.supervision.classes)
    one = torch.eye(classes, dtype=torch.int8)
    batches = {
        "one image": one[:1],
        "no positive": torch.zeros_like(one[:2]),
        "an image with every label": torch.stack([torch.ones_like(one[0]), one[1]]),
    }
    if pack.needs_two_images:
        del batches["one image"]
    mixed = _LARGE_LOGIT * (-1.0) ** torch.arange(classes)
    for description, labels in batches.items():
        for dtype in (torch.float32, torch.bfloat16, torch.float16):
            for row in (mixed, -mixed, mixed.abs(), -mixed.abs()):
                logits = row.repeat(len(labels), 1).to(dtype)
                value, gradient = _loss_and_gradient(pack, logits, labels)
                is_one_number = (value.shape, value.dtype) == ((1,), torch.float32)
                _require(is_one_number, f"the loss is {value.dtype} {list(value.shape)}.")
                _require(
                    value.isfinite().all() and gradient.isfinite().all(),
                    f"for logits of ±{_LARGE_LOGIT:g} and a batch with {description}, the loss or "
                    "its gradient is NaN or infinite. Take logarithms from logits, as softplus "
                    "does, and clamp what you divide by.",
                )


def _follows_the_labels(subject: _Subject) -> None:
    pack = _ready_for_batches(subject)
    classes = len(pack.supervision.classes)
    one = torch.eye(classes, dtype=torch.int8)[:8]
    labels = one + one.roll(1, dims=1) - one.roll(2, dims=1)
    _, gradient = _loss_and_gradient(pack, torch.zeros(labels.shape), labels)
    _require((gradient[labels == 1] < 0).all(), "at logits of 0, a positive is not pulled up.")
    _require(
        (gradient[labels == -1] > 0).all(),
        "at logits of 0, a known negative is not pushed down. Read batch.negative.",
    )


def _resumes(subject: _Subject) -> None:
    """Compare a pack that trains a whole phase with a new pack for each epoch."""
    with tempfile.TemporaryDirectory(dir=subject.scratch) as scratch:
        folder = SegmentFolder(Folder(Path(scratch)))
        for index, (_, phase) in enumerate(subject.phases):

            def resumed(epoch: int, index: int = index) -> Pack:
                pack = subject.pack(index, restoring=epoch > 1)
                if epoch > 1:
                    restore_member(pack, 0, load_checkpoint(folder, str(epoch - 1)))
                return pack

            unbroken = resumed(phase.epochs[0])
            for epoch in phase.epochs:
                _require(np.isfinite(unbroken.train_epoch(epoch)), f"epoch {epoch} diverges.")
                fork = resumed(epoch)
                torch.rand(epoch)  # Other draws from the global generator must not matter.
                fork.train_epoch(epoch)
                save_checkpoint(folder, str(epoch), member_state(fork, 0))
                saved, expected = load_checkpoint(folder, str(epoch)), member_state(unbroken, 0)
                for name in expected:
                    _require(saved[name].equal(expected[name]), f"{name} differs in epoch {epoch}.")


def _packs(subject: _Subject) -> None:
    setup, phase = subject.phases[-1]
    options = setup.loss.option_values(phase.parameters)

    def value_for(trial: int, name: str, value: Value) -> Value:
        grid = [value] if name in options else subject.grids.get(name, [value])
        return grid[trial * (len(grid) - 1) // (_PACK_SIZE - 1)]

    members = [
        {name: value_for(trial, name, value) for name, value in phase.parameters.items()}
        for trial in range(_PACK_SIZE)
    ]
    logits = []
    for group in (members, *([each] for each in members)):
        pack = Pack(setup, group, CPU)
        pack.train_epoch(1)
        pack.train_epoch(2)
        logits.append(pack.logits("val"))
    difference = np.abs(logits[0] - np.concatenate(logits[1:])).max()
    _require(
        difference <= 1e-4,
        f"its logits differ by {difference:.2g}. Never reduce over the axis of trials, and draw "
        "random numbers without that axis.",
    )


def _sees_no_hidden_label(subject: _Subject) -> None:
    """Shuffled counts keep their statistics, so only a loss that knows each count may differ."""
    setup, phase = subject.phases[-1]
    pack = subject.pack()
    pack.train_epoch(2)
    labels = pack.supervision
    counts = labels.counts
    if "counts" not in setup.loss.knows:
        counts = np.random.default_rng(0).permutation(counts)
    with tempfile.TemporaryDirectory(dir=subject.scratch) as scratch:
        path = Path(scratch, "labels.npz")
        replace(labels, counts=counts, val=~labels.val, test=~labels.test).save(path)
        inputs = replace(setup.inputs, supervision=path)
        other = Pack(replace(setup, inputs=inputs), [phase.parameters], CPU)
    other.train_epoch(2)
    is_same = np.array_equal(pack.logits("val"), other.logits("val"))
    _require(is_same, "its model changes with labels or counts that it is not meant to know.")


_TITLES: dict[Callable[[_Subject], None], str] = {
    _is_finite: "the loss is finite at extreme logits",
    _follows_the_labels: "the loss follows the known labels",
    _resumes: "a resumed trial equals the uninterrupted one",
    _packs: "a trial in a pack equals the same trial alone",
    _sees_no_hidden_label: "no hidden label is seen",
}
