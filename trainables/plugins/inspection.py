"""Finds out what a plug-in's loss keeps between steps, and chooses the adapter that preserves it.

The loss is run once without a break, and once with a new copy for each epoch. A variable that
ends each epoch the same in both is a cache, and needs no saving. Any other one that changes is
state, which is either saved or refused.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from trainables.io.fingerprints import fingerprint
from trainables.methods.interface import Loss
from trainables.plugins import encoding
from trainables.plugins.adapters import SeparatedLoss, WatchedLoss
from trainables.plugins.discovery import reloaded
from trainables.plugins.dry_run import Observations, Script, dry_run
from trainables.plugins.members import own_parameters
from trainables.plugins.refusals import RefusedPluginError, lost_state, untrained
from trainables.plugins.source import PluginSource
from trainables.plugins.values import STATE, Values, Variable

_OPTIONS = [name for name in Loss.__annotations__ if name != "version"]
"""The class attributes by which a loss describes itself to the loop."""


@dataclass(frozen=True)
class Needs:
    """What an adapter must do for a loss."""

    caches: frozenset[str] = frozenset()
    """The labels of the variables that change, but need no saving."""
    fills_shared_caches: bool = False
    """Whether running the loss changes its globals or class attributes."""
    room: int | None = None
    """The bytes for one trial's attributes, or None if `state` holds all that the loss needs."""
    state_bytes: int = 0
    """What the attributes and parameters add to `Loss.state_bytes`."""

    def joined(self, other: "Needs") -> "Needs":
        """Return the needs of a loss that has these for one choice, and `other` for another."""
        rooms = [each.room for each in (self, other) if each.room is not None]
        return Needs(
            self.caches | other.caches,
            self.fills_shared_caches or other.fills_shared_caches,
            max(rooms, default=None),
            max(self.state_bytes, other.state_bytes),
        )


def adapted(loss: type[Loss], needs: Needs, version: str = "") -> type[Loss]:
    """Return the class that the loop builds in place of the plug-in's loss.

    `version` replaces the hash of the loss's code.
    """
    version = version or str(loss.version)
    attributes = {name: getattr(loss, name) for name in _OPTIONS}
    attributes |= {"inner": loss, "caches": needs.caches, "__module__": loss.__module__}
    if needs.room is None:
        return type(loss.__name__, (WatchedLoss,), {**attributes, "version": version})
    attributes |= {
        # Earlier releases lost this state, so their results must not be found under these keys.
        # The version still starts with the hash of the code, which is the part that records show.
        "version": f"{version}-{fingerprint(encoding.VERSION, needs.room)}",
        "room": needs.room,
        "state_bytes": loss.state_bytes + needs.state_bytes,
    }
    return type(loss.__name__, (SeparatedLoss,), attributes)


def inspect_loss(loss: type[Loss], script: Script) -> Needs:
    """Return what the loss needs, or raise `RefusedPluginError` if no adapter can provide it."""
    source = PluginSource(loss.plugin_sources)
    if script.is_one_step:
        first = dry_run(loss, script)
        if not (first.changed or first.uses_global_generators):
            if not first.has_outputs_of(dry_run(loss, script)):
                raise _unrepeatable(loss, source, [])
            _check_parameters(loss, first, source)
            return Needs()
        loss, script = reloaded(loss), replace(script, is_one_step=False)
    if len(script.epochs) == 1:  # A later command may continue from this epoch.
        script = replace(script, epochs=[script.epochs[0]] * 2)
    return _Inspection(loss, script, source).needs()


class _Inspection:
    """Compares dry runs of a loss that may keep state."""

    def __init__(self, loss: type[Loss], script: Script, source: PluginSource) -> None:
        self._loss = loss
        self._script = script
        self._source = source
        self._changed: dict[Variable, None] = {}
        self._lost: set[Variable] = set()
        """The variables that a restarted job does not compute again."""
        self._unsavable: set[Variable] = set()
        self._observations: list[Observations] = []
        self._restart_matters = False

    def needs(self) -> Needs:
        parameters = self._script.parameters
        for trial, values in enumerate(parameters):
            if values not in parameters[:trial]:
                self._compare_with_restarts(trial)
        self._compare_shared_values()
        for variable in self._changed:
            if variable in self._lost & self._unsavable:
                raise lost_state(variable, self._source)
        fills_shared_caches = any(variable.is_shared for variable in self._changed)
        if not self._needs_separating():
            return Needs(frozenset(each.label for each in self._changed), fills_shared_caches)
        caches = frozenset(variable.label for variable in self._unsavable)
        needs = Needs(caches, fills_shared_caches, *self._sizes())
        separated = adapted(self._loss, needs)
        restarted = dry_run(separated, self._script, restarting=True)
        if not dry_run(separated, self._script).has_outputs_of(restarted):
            raise self._unexplained_difference()
        return needs

    def _compare_with_restarts(self, trial: int) -> None:
        unbroken = dry_run(self._loss, self._script, [trial])
        _check_parameters(self._loss, unbroken, self._source)
        restarted = dry_run(self._loss, self._script, [trial], restarting=True)
        self._observations.append(unbroken)
        self._restart_matters |= not unbroken.has_outputs_of(restarted)
        self._unsavable |= unbroken.unsavable
        self._changed |= dict.fromkeys(unbroken.changed.values())
        epochs = list(zip(unbroken.signatures, restarted.signatures, strict=False))[1:]
        for path, variable in unbroken.changed.items():
            is_computed_again = all(_agree(path, variable, *pair) for pair in epochs)
            if not (epochs and is_computed_again):
                self._note_lost(variable)

    def _compare_shared_values(self) -> None:
        """A shared cache must not depend on the seed or the labels, which differ between jobs."""
        shared = {p: v for p, v in self._observations[0].changed.items() if v.is_shared}
        if not shared or not self._observations[0].signatures:
            return
        labels = np.roll(self._script.labels, 1, axis=1)[::-1].copy()
        script = replace(self._script, labels=labels, seed=self._script.seed + 1)
        first = self._observations[0].signatures[-1]
        for other in dry_run(reloaded(self._loss), script, [1]).signatures[-1:]:
            for path, variable in shared.items():
                if not _agree(path, variable, first, other):
                    self._note_lost(variable)

    def _note_lost(self, variable: Variable) -> None:
        if not self._source.is_only_logged(variable.name):
            self._lost.add(variable)

    def _needs_separating(self) -> bool:
        if self._lost or self._restart_matters:
            return True
        initial = self._observations[0].initial
        if not initial:
            return False
        if any(observed.uses_global_generators for observed in self._observations):
            return True
        return _exceeds_state(initial) or self._has_unseen_changes() or self._mixes_trials()

    def _has_unseen_changes(self) -> bool:
        """Say whether the loss assigns an attribute under a condition that no dry run met."""
        classes = {each.__name__ for each in self._loss.__mro__}
        seen = {variable.name for variable in self._changed}
        unseen = self._source.conditional_attributes(classes) - seen
        return not all(map(self._source.is_only_logged, unseen))

    def _mixes_trials(self) -> bool:
        """Say whether what the loss keeps carries one trial's values to another."""
        script = replace(self._script, epochs=self._script.epochs[:2])
        beside_itself = dry_run(self._loss, script, [0, 0])
        beside_other = dry_run(self._loss, script, [0, 1])
        if not Observations(beside_itself.outputs[:1]).has_outputs_of(
            Observations(beside_other.outputs[:1])
        ):
            return False  # The arithmetic itself mixes them, which the check of one step refuses.
        return not beside_itself.has_outputs_of(beside_other)

    def _sizes(self) -> tuple[int, int]:
        """Return `Needs.room` and `Needs.state_bytes`."""
        room, parameter_bytes = 0, 0
        for observed in self._observations:
            saved = [
                value
                for path, value in observed.savable.items()
                if observed.changed[path] not in self._unsavable
            ]
            room = max(room, encoding.room_for(saved))
            if observed.initial:
                parameters = own_parameters(observed.initial).values()
                parameter_bytes = max(parameter_bytes, sum(each.nbytes for each in parameters))
        # Each parameter is stored with Adam's two moments.
        return room, math.ceil((room + 3 * parameter_bytes) / self._script.labels.size)

    def _unexplained_difference(self) -> RefusedPluginError:
        """Return the error for a loss that differs between runs with its attributes saved."""
        for variable in self._changed:
            if variable in self._unsavable and not self._source.is_only_logged(variable.name):
                return lost_state(variable, self._source)
        initial = self._observations[0].initial
        return _unrepeatable(
            self._loss, self._source, initial.opaque_variables() if initial else []
        )


def _agree(
    path: str, variable: Variable, first: dict[str, object], other: dict[str, object]
) -> bool:
    """Say whether two runs have one value at `path`. A cache may lack an entry in either."""
    is_entry = path != variable.label
    if is_entry and not (path in first and path in other):
        return True
    return first.get(path) == other.get(path)


def _exceeds_state(initial: Values) -> bool:
    """Say whether a new loss has a parameter outside `state`, or more than tensors in it."""
    state = initial.holders[STATE]
    has_other_parameters = not own_parameters(initial).keys() <= state.keys()
    return has_other_parameters or not all(isinstance(value, Tensor) for value in state.values())


def _check_parameters(loss: type[Loss], observed: Observations, source: PluginSource) -> None:
    """Refuse every parameter that the loop's optimizer cannot train."""
    if not observed.initial:
        return
    for variable in observed.late_parameters:
        reason = "it is created after the optimizer. Create it once, in __init__."
        raise untrained(variable, source.place_of_change(variable.name), reason)
    for slot in observed.initial.slots.values():
        if isinstance(slot.value, torch.optim.Optimizer):
            raise RefusedPluginError(
                source.place_of_definition(slot.variable.name),
                f"no checkpoint holds the optimizer {slot.variable.label}. Remove it: the loop "
                "trains the loss's parameters, at `state_rate` times the model's rate.",
            )
    for slot in observed.initial.learned().values():
        place = source.place_of_definition(slot.variable.name)
        if slot.variable.is_shared and slot.value.grad is not None:
            reason = "all trials share it. Create it in __init__, as an attribute of self."
            raise untrained(slot.variable, place, reason)
        if nn.parameter.is_lazy(slot.value):
            reason = "its size is unknown when the optimizer is made. Use a layer that is not lazy."
            raise untrained(slot.variable, place, reason)
        if loss.head_solver != "adam" and not slot.variable.is_shared:
            raise untrained(slot.variable, place, "only Adam trains it. Remove `head_solver`.")


def _unrepeatable(
    loss: type[Loss], source: PluginSource, suspects: list[Variable]
) -> RefusedPluginError:
    """Return the error for a loss that gives two values for the same logits and the same state."""
    if place := source.place_of_unseeded_generator():
        return RefusedPluginError(
            place,
            "this random generator has no seed, so no result could be repeated. "
            "Create it in __init__, with the seed context.seed.",
        )
    if suspects:
        return lost_state(suspects[0], source)
    return RefusedPluginError(
        source.place_of_definition("compute"),
        f"{loss.__name__} gives different values for the same logits and attributes, so a result "
        "would depend on when its job starts. Keep what changes in a number or a tensor of self, "
        "and read neither the clock nor an unseeded generator.",
    )
