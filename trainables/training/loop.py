"""The training loop that every method uses.

It trains a pack: T trials that share each batch and each have a head of their own. Only heads on
frozen features can be packed, so a trial that fine-tunes its backbone is a pack with T = 1.
"""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from search_spaces.settings import FIRST_RELEASE_HEAD_INIT, Value
from trainables.data.stores import RowSubset, open_store
from trainables.methods.interface import COSINES, Batch, Context, Loss, Predictions
from trainables.models.class_names import ClassEmbeddings
from trainables.models.devices import from_numpy
from trainables.models.heads import Classifier
from trainables.supervision.cardinality import cardinality_knowledge
from trainables.supervision.observed import Supervision
from trainables.training.assembly import build_augmentations, build_model
from trainables.training.batches import load_batches
from trainables.training.head_init import HeadInitialiser
from trainables.training.loss_scaling import LossScaler
from trainables.training.optimizer import (
    MovingAverage,
    Optimizer,
    ParameterGroup,
    ema_decay,
    one_cycle,
)
from trainables.training.recipe import Setup
from trainables.training.solver import solve_head

_PIXELS_PER_EVAL_BATCH = 2**17


class Pack:
    """The model, loss and optimizer of trials that differ only in their loss's parameters.

    `parameters` has one mapping for each trial. Pass `restoring=True` if checkpoints will overwrite
    every head, to skip the work of initialising them.
    """

    def __init__(
        self,
        setup: Setup,
        parameters: Sequence[Mapping[str, Value]],
        device: torch.device,
        restoring: bool = False,
    ) -> None:
        self.recipe = setup.recipe
        self.parts = setup.parts
        self.device = device
        self.size = len(parameters)
        self.on_batch: Callable[[], None] = lambda: None
        """Called for each batch that is read, in training or in any other pass."""
        if self.size > 1 and not (self.recipe.frozen and self.parts.can_be_packed):
            raise ValueError("only built-in heads on frozen features can share a pack")
        self.supervision = Supervision.load(setup.inputs.supervision)
        self._stores = {split: open_store(path) for split, path in setup.inputs.stores.items()}
        self._whole_train_size = len(self._stores["train"])
        for split, rows in self.supervision.rows.items():
            self._stores[split] = RowSubset(self._stores[split], rows)
        self._labels = torch.from_numpy(self.supervision.train).to(device)
        self._seed_generators(epoch=0)
        classes = self._labels.shape[1]
        self.model = build_model(setup, parameters, self._stores["train"], classes).to(device)
        self._flips = not self.recipe.frozen and setup.backbone.flips
        self._knowledge = self._load_knowledge(setup)
        self.loss = self._build_loss(setup, parameters)
        self._augment, self._strong_view = build_augmentations(setup, self.loss.strong_view)
        self.cycle = setup.cycle
        if self.recipe.head_init != FIRST_RELEASE_HEAD_INIT and not restoring:
            self._initialise_heads(setup, parameters)
        self.average = MovingAverage(self.model) if self.recipe.ema else None
        self.optimizer = self._build_optimizer()
        # A head is always fp32, so a frozen backbone in fp16 needs no loss scaling.
        trains_in_fp16 = self.recipe.precision == "fp16" and not self.recipe.frozen
        self.scaler = LossScaler(self.optimizer, device) if trains_in_fp16 else None

    @property
    def eval_model(self) -> Classifier:
        """The model that makes predictions: the moving average, if the recipe has one."""
        return self.average.model if self.average else self.model

    @property
    def needs_two_images(self) -> bool:
        """Whether a plug-in may run batch norm on vectors, which cannot train on one image."""
        has_norm = any(isinstance(module, nn.BatchNorm1d) for module in self.model.modules())
        return self.loss.reads_features or (bool(self.parts) and has_norm)

    def learned_state(self) -> dict[str, Tensor]:
        """Return the tensors of the loss's state that the optimizer trains, as ROLE's table."""
        return {name: tensor for name, tensor in self.loss.state.items() if tensor.requires_grad}

    def train_epoch(self, epoch: int, predictions: Predictions | None = None) -> np.ndarray:
        """Train one epoch, and return each trial's mean loss.

        All randomness comes from the seed and the epoch, so a checkpoint needs no generator state.
        If `predictions` is given, the loss reads it in place of a new pass over the train set.
        """
        if self.loss.head_solver != "adam":
            return solve_head(self.model, self.loss, self._train_batches)
        generator = np.random.default_rng([self.recipe.seed, epoch])
        order = self._shuffled_rows(generator)
        flipped = torch.from_numpy(generator.random(len(self._labels)) < 0.5).to(self.device)
        steps = math.ceil(len(order) / self.recipe.batch_size)
        decay = ema_decay(self.recipe.ema, steps)
        self._seed_generators(epoch)

        self.loss.before_epoch(predictions or (lambda: self.train_predictions(epoch)))
        self.model.train()
        total = torch.zeros(self.size, device=self.device)
        batches = self._batches("train", order, self.recipe.batch_size)
        for step, (rows, inputs) in enumerate(batches):
            if self.cycle:
                self._apply_schedule(
                    self.cycle.index(epoch) * steps + step, len(self.cycle) * steps
                )
            augmented = self._augmented(inputs, flipped, rows)
            losses = self._step(augmented, rows, epoch, is_first=step == 0)
            if self.average:
                self.average.update(decay)
            total += losses * len(rows)
        return (total / len(order)).cpu().numpy()

    def run_sample_steps(self) -> None:
        """Run two training steps and one validation batch, which reach an epoch's peak memory."""
        size = self.recipe.batch_size or self._eval_batch_size
        order = np.arange(2 * size) % len(self._labels)
        self.model.train()
        for step, (rows, inputs) in enumerate(self._batches("train", order, size)):
            self._step(inputs, rows, epoch=2, is_first=step == 0)
        next(self._predict("val"))

    def logits(self, split: str) -> np.ndarray:
        """Return every trial's logits for the images of a split: `[T, N, C]`."""
        # Filled in place: a pack's logits on full COCO are the largest thing that a worker holds.
        result = torch.empty(self.size, len(self._stores[split]), self._labels.shape[1])
        start = 0
        for logits, _, rows in self._predict(split):
            result[:, start : start + len(rows)] = logits
            start += len(rows)
        return result.numpy()

    def train_predictions(self, epoch: int) -> Iterator[tuple[Tensor, Batch]]:
        """Yield logits and labels for the train set, in eval mode and without augmentation."""
        for logits, features, rows in self._predict("train"):
            yield logits, Batch.of(rows, self._labels, epoch, features=features)

    def _step(self, inputs: Tensor, rows: Tensor, epoch: int, is_first: bool) -> Tensor:
        losses = self._losses(inputs, rows, epoch)
        if self.scaler:
            self.scaler.step(losses.sum(), retry=is_first)
        else:
            losses.sum().backward()
            self.optimizer.step()
        return losses.detach()

    def _shuffled_rows(self, generator: np.random.Generator) -> np.ndarray:
        """Return one epoch's rows. `epoch_size=all` repeats them to the size of the train split."""
        used = self.loss.training_rows()
        rows = np.arange(len(self._labels)) if used is None else np.flatnonzero(used.cpu())
        length = self._whole_train_size if self.recipe.epoch_size == "all" else len(rows)
        passes = [generator.permutation(rows) for _ in range(math.ceil(length / len(rows)))]
        if length > 1 and length % self.recipe.batch_size == 1 and self.needs_two_images:
            length -= 1
        return np.concatenate(passes)[:length]

    def _apply_schedule(self, step: int, steps: int) -> None:
        if step == 0:  # Each phase runs its own cycle, and starts with a fresh optimizer.
            self.optimizer.reset()
        self.optimizer.schedule(*one_cycle(step, steps))

    def _augmented(self, inputs: Tensor, flipped: Tensor, rows: Tensor) -> Tensor:
        if self._flips:
            inputs = inputs.flip(2).where(flipped[rows, None, None, None], inputs)
        return self._augment(inputs) if self._augment else inputs

    def _losses(self, inputs: Tensor, rows: Tensor, epoch: int) -> Tensor:
        if not self._strong_view:
            logits, features = self._forward(self.model, inputs)
            return self.loss(logits, Batch.of(rows, self._labels, epoch, features=features))
        logits, features = self._forward(self.model, torch.cat([inputs, self._strong_view(inputs)]))
        weak, strong = logits.chunk(2, dim=1)
        of_both_views = () if features is None else features.chunk(2)
        return self.loss(weak, Batch.of(rows, self._labels, epoch, strong, *of_both_views))

    def _forward(self, model: Classifier, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the logits, and the features if the loss reads them."""
        if self.loss.reads_features:
            return model.logits_and_features(inputs)
        return model(inputs), None

    def _predict(self, split: str) -> Iterator[tuple[Tensor, Tensor | None, Tensor]]:
        model = self.eval_model.eval()
        for rows, inputs in self._eval_batches(split):
            with torch.no_grad():
                logits, features = self._forward(model, inputs)
            yield logits, features, rows

    def _eval_batches(
        self, split: str, rows: np.ndarray | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield rows and their inputs, in order and without augmentation."""
        order = np.arange(len(self._stores[split])) if rows is None else rows
        return self._batches(split, order, self._eval_batch_size)

    def _batches(self, split: str, order: np.ndarray, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        for batch in load_batches(self._stores[split], order, size, self.device):
            self.on_batch()
            yield batch

    def _train_batches(self, rows: np.ndarray | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        return self._eval_batches("train", rows)

    @property
    def _eval_batch_size(self) -> int:
        if not self.recipe.frozen:
            return max(self.recipe.batch_size, _PIXELS_PER_EVAL_BATCH // self.recipe.resolution**2)
        return 64 if self.recipe.head == "patch" else 1024

    def _seed_generators(self, epoch: int) -> None:
        seed = int(np.random.SeedSequence([self.recipe.seed, epoch, 1]).generate_state(1)[0])
        torch.manual_seed(seed)
        if self.parts:  # A plug-in's part may draw from these two as well.
            np.random.seed(seed)
            random.seed(seed)

    def _initialise_heads(self, setup: Setup, members: Sequence[Mapping[str, Value]]) -> None:
        embeddings = setup.inputs.class_names.get("embeddings")
        initialiser = HeadInitialiser(self.model, self._train_batches, self._labels)
        if setup.loss.head_solver == "none":
            assert embeddings
            initialiser.set_zero_shot_weights(ClassEmbeddings.load(embeddings))
            return
        initialiser.zero_and_standardise()
        if embeddings:
            initialiser.add_class_names(ClassEmbeddings.load(embeddings))
        for index, member in enumerate(members):
            # Fitting a bias changes a loss's state and may draw random numbers, so it gets a
            # throwaway loss and generator.
            with torch.random.fork_rng(devices=[]):
                initialiser.fit_bias(index, self._build_loss(setup, [member]))

    def _build_optimizer(self) -> Optimizer:
        lr, learned = self.recipe.lr, list(self.learned_state().values())
        weights = ParameterGroup(list(self.model.parameters()), lr, self.recipe.weight_decay)
        groups = [weights, ParameterGroup(learned, lr * self.loss.state_rate)]
        own = self.parts.optimizer
        return Optimizer(groups, partial(own, lr=lr)) if own else Optimizer(groups)

    def _load_knowledge(self, setup: Setup) -> dict[str, Tensor]:
        """Return the values that the loss lists in `knows`, and no others."""
        counts, classes = self.supervision.counts, self._labels.shape[1]
        known = cardinality_knowledge(counts, classes, setup.assumed, self.recipe.seed)
        if COSINES in setup.loss.knows:
            cosines = np.load(setup.inputs.class_names[COSINES])
            known[COSINES] = cosines[self.supervision.rows.get("train", slice(None))]
        return {name: from_numpy(known[name], self.device) for name in setup.loss.knows}

    def _build_loss(self, setup: Setup, members: Sequence[Mapping[str, Value]]) -> Loss:
        parameters = {
            name: torch.tensor(values, device=self.device)
            for name, values in setup.loss.numbers(members).items()
        }
        context = Context(
            parameters,
            self._knowledge,
            self._labels,
            trials=len(members),
            seed=self.recipe.seed,
            options=setup.loss.option_values(members[0]),
            feature_width=self.model.feature_width,
        )
        return setup.loss(context)
