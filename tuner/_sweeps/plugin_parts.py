"""Tries a plug-in's parts on random inputs, so that their mistakes show before any training.

Each part takes two steps. A new copy is then restored from the first step, and takes the second
again. Whatever differs between the two would be lost when a trial resumes.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import UserError
from search_spaces.settings import Value
from trainables.methods.interface import Batch, Context, Loss
from trainables.methods.parts import Part
from trainables.models.devices import CPU
from trainables.models.networks import Encoder, build_backbone
from trainables.models.seeding import seeding
from trainables.plugins.file_reads import reporting_reads
from trainables.plugins.loading import describe_failure
from trainables.plugins.refusals import RefusedPluginError, refuse_read
from trainables.plugins.source import PluginSource
from trainables.plugins.values import Watch
from trainables.training.optimizer import Optimizer, ParameterGroup
from trainables.training.optimizer_state import optimizer_tensors, restore_optimizer
from tuner._planning.search import Search
from tuner._planning.specs import TrialSpec
from tuner._planning.trials import Trial
from tuner._sweeps.plugin_timer import CallTimeoutError

_IMAGES = 3


def check_plugin_parts(search: Search, trial: Trial, on_step: Callable[[], None]) -> None:
    """Raise `UserError` if a part fails, has a wrong shape, or keeps what no checkpoint holds."""
    plugin = search.method.plugin
    assert plugin
    source = PluginSource(plugin.sources)
    for kind, part in search.method.parts:
        first, *others = map(part.with_values, _each_value(part, search, trial.settings))
        if kind == "backbone":  # Describing one already runs it, and it may be slow.
            for other in others:
                search.backbones.describe_part(other, trial.spec.recipe.resolution)
            others = []
        # The weights that a backbone loads are hashed when it is described.
        watched = None if kind == "backbone" else plugin.path
        for each in (first, *others):
            on_step()
            try:
                with reporting_reads(watched, partial(refuse_read, reader=kind)):
                    _check_restart(_RUNS[kind], each, trial.spec, source)
            except RefusedPluginError:
                raise
            except CallTimeoutError:  # Only the trials that hang are to fail, later.
                continue
            except (Exception, SystemExit) as error:
                place = source.place_of_definition(part.name)
                raise RefusedPluginError(*describe_failure(error, place).split(": ", 1)) from error


def _each_value(
    part: Part, search: Search, settings: Mapping[str, Value]
) -> Iterator[Mapping[str, Value]]:
    """Yield the settings, and then those with each other value of the part's grids."""
    yield settings
    for name in (setting.name for setting in part.settings):
        for value in search.grids.get(name, ()):
            if value != settings[name]:
                yield {**settings, name: value}


class _Run(ABC):
    """One copy of a part, which takes steps as it does in training."""

    subject: Any
    remedy = "Make it a buffer, with self.register_buffer."
    """What to do about a value that no checkpoint holds."""

    def __init__(self, part: Part, spec: TrialSpec) -> None:
        self.spec = spec
        self.classes = len(spec.data.supervision.classes)
        self.build(part)

    @abstractmethod
    def build(self, part: Part) -> None: ...

    @abstractmethod
    def step(self) -> Tensor: ...

    def save(self) -> Mapping[str, Tensor]:
        return self.subject.state_dict()

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        self.subject.load_state_dict(saved)

    def pixels(self, images: int) -> Tensor:
        side = self.spec.recipe.resolution
        return torch.randint(256, (images, side, side, 3), dtype=torch.uint8)


class _HeadRun(_Run):
    def build(self, part: Part) -> None:
        self.subject = part(self.spec.feature_width, self.classes)
        if not isinstance(self.subject, nn.Module):
            raise UserError(f"a head must be a torch.nn.Module, not {self.subject!r}.")
        if any(map(nn.parameter.is_lazy, self.subject.parameters())):
            raise UserError("the optimizer cannot know the size of a lazy layer. Use `features`.")
        if getattr(self.subject, "reads_tokens", False) and self.spec.recipe.head != "patch":
            raise UserError(f"set reads_tokens on {part.name} itself, not on what it builds.")

    def step(self) -> Tensor:
        spec, grid = self.spec, []
        if spec.backbone and spec.recipe.head == "patch":
            grid = [spec.backbone.grid_side(spec.recipe.resolution)] * 2
        features = torch.randn(_IMAGES, *grid, spec.feature_width)
        output = self.subject(features)
        width = getattr(self.subject, "class_features", None)
        wanted = [_IMAGES, self.classes, *([width] if width else [])]
        if _describe(output) != f"float32 {wanted}":
            raise UserError(
                f"for features {list(features.shape)}, the head must give float32 {wanted}, but "
                f"it gave {_describe(output)}."
            )
        if not (output.requires_grad or width):
            raise UserError("the head's logits depend on no parameter, so it cannot learn.")
        if output.requires_grad:
            output.sum().backward()
        return output.detach()


class _BackboneRun(_Run):
    def build(self, part: Part) -> None:
        assert self.spec.backbone
        self.subject = Encoder(self.spec.backbone, build_backbone(self.spec.backbone), "fp32")
        self.subject.train(not self.spec.recipe.frozen)

    @torch.no_grad()
    def step(self) -> Tensor:
        return self.subject(self.pixels(2)).pooled


class _AugmentationRun(_Run):
    remedy = "Keep nothing between calls, and draw from torch's, NumPy's or Python's generator."

    def build(self, part: Part) -> None:
        self.subject = part(resolution=self.spec.recipe.resolution)

    def step(self) -> Tensor:
        images = self.pixels(_IMAGES).permute(0, 3, 1, 2)
        views = [self.subject(image) for image in images]
        for view in views:
            if _describe(view) != _describe(images[0]):
                raise UserError(
                    f"the augmentation must give an image like the one it takes, "
                    f"{_describe(images[0])}, but it gave {_describe(view)}."
                )
        return torch.stack(views)

    def save(self) -> Mapping[str, Tensor]:
        return {}

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        pass


class _OptimizerRun(_Run):
    remedy = "Keep it in the optimizer's `state` or `param_groups`."

    def build(self, part: Part) -> None:
        shapes = {"weight": (1, self.classes, 4), "bias": (1, self.classes)}
        self._parameters = {name: torch.ones(s, requires_grad=True) for name, s in shapes.items()}
        lr = self.spec.recipe.lr
        group = ParameterGroup(list(self._parameters.values()), lr, self.spec.recipe.weight_decay)
        self._optimizer = Optimizer([group], partial(part, lr=lr))
        self.subject = self._optimizer.inner

    def step(self) -> Tensor:
        for parameter in self._parameters.values():
            parameter.grad = torch.randn_like(parameter)
        self._optimizer.step()
        return torch.cat([each.detach().flatten() for each in self._parameters.values()])

    def save(self) -> Mapping[str, Tensor]:
        weights = {name: each.detach() for name, each in self._parameters.items()}
        return weights | optimizer_tensors(self._optimizer, self._parameters)

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, parameter in self._parameters.items():
            parameter.detach().copy_(saved[name])
        restore_optimizer(self._optimizer, self._parameters, saved)


_RUNS: dict[str, type[_Run]] = {
    "head": _HeadRun,
    "backbone": _BackboneRun,
    "augmentation": _AugmentationRun,
    "optimizer": _OptimizerRun,
}


class _Holder(Loss):
    """Holds a part, so that `Watch` can list the values that the part can reach."""

    def __init__(self, subject: object) -> None:
        super().__init__(Context({}, {}, torch.zeros(0), trials=1))
        self.subject, self.kind = subject, type(subject)

    def compute(self, logits: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError


def _check_restart(kind: type[_Run], part: Part, spec: TrialSpec, source: PluginSource) -> None:
    with torch.random.fork_rng(devices=[]), seeding(CPU, 0) as reseed:
        reseed()
        unbroken = kind(part, spec)
        unbroken.step()
        saved = copy.deepcopy(unbroken.save())
        reseed()
        expected = unbroken.step()
        watch = Watch(_Holder(unbroken.subject))
        reseed()
        if kind in (_HeadRun, _BackboneRun):
            # An export builds these with another seed, so their checkpoint must hold all of them.
            torch.default_generator.manual_seed(1)
        restarted = kind(part, spec)
        restarted.restore(saved)
        reseed()
        is_repeated = torch.allclose(restarted.step(), expected, equal_nan=True)
    for slot in watch.changes(Watch(_Holder(restarted.subject)).initial).values():
        name = slot.key if isinstance(slot.key, str) else slot.variable.name
        if name != "subject" and not source.is_only_logged(name):
            problem = f"{name} is random or changes, and no checkpoint holds it. {kind.remedy}"
            raise RefusedPluginError(source.place_of_change(name), problem)
    if not is_repeated:
        raise RefusedPluginError(
            source.place_of_unseeded_generator() or source.place_of_definition(part.name),
            f"{part.name} does not repeat a step after a restart, so a result would depend on "
            "when its job starts. Read neither the clock nor a generator of its own, and keep "
            "no state that a checkpoint lacks.",
        )


def _describe(value: object) -> str:
    if not isinstance(value, Tensor):
        return f"a {type(value).__name__}"
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
