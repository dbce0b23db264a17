"""Runs a plug-in on random inputs, so that its mistakes show before any training."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from search_spaces.errors import UserError
from search_spaces.settings import Value
from trainables.io.streams import stdout_to_stderr
from trainables.methods.interface import COSINES, Loss
from trainables.plugins.discovery import reloaded
from trainables.plugins.dry_run import Script
from trainables.plugins.inspection import Needs, adapted, inspect_loss
from trainables.plugins.loading import describe_failure
from trainables.plugins.refusals import RefusedPluginError
from trainables.plugins.source import PluginSource
from trainables.worker.watchdog import StallWatch
from tuner._execution.job_output import stall_warning
from tuner._planning.search import Search
from tuner._planning.trials import Trial
from tuner._sweeps.context import CommandContext
from tuner._sweeps.plugin_parts import check_plugin_parts
from tuner._sweeps.plugin_timer import CallTimeoutError, limiting_calls
from tuner._workspace.plugin_versions import first_version

_BATCH_SIZE = 3


def check_plugin(search: Search, trial: Trial, context: CommandContext) -> Search:
    """Check the method's parts and loss. Return the search with the loss ready for training.

    Raise `UserError` if one of them fails, gives a wrong shape, mixes the trials of a pack, or
    depends on something that a checkpoint or a key cannot hold.
    """
    method = search.method
    assert method.plugin
    subject = f"the check of {method.name} on random logits"
    stalls = StallWatch(lambda stack: context.progress.note(stall_warning(subject, stack)))
    try:
        # What the plug-in prints about random inputs would only mislead.
        with (
            stalls.watching(),
            limiting_calls(context.limits),
            stdout_to_stderr(),
            redirect_stdout(io.StringIO()),
        ):
            check_plugin_parts(search, trial, stalls.step)
            if not method.loss.plugin:
                return search
            needs = _needs_of_loss(search, trial, stalls)
            loss = reloaded(method.loss) if needs.fills_shared_caches else method.loss
    except RefusedPluginError:
        raise
    except (Exception, SystemExit) as error:
        failure = describe_failure(error, method.plugin.path)
        raise UserError(f"the plug-in {failure}{_option_hint(method.loss, error)}") from error
    code = method.plugin.version_without_grids
    version = first_version(context.workspace, code, str(method.loss.version))
    return replace(search, method=replace(method, loss=adapted(loss, needs, version)))


def _needs_of_loss(search: Search, trial: Trial, stalls: StallWatch) -> Needs:
    """Try every value of the loss's bools and choices, so that its keys depend on no grid."""
    loss, first = search.method.loss, trial.phases[-1].parameters
    changes = [
        {setting.name: value}
        for setting in loss.parameters
        for value in setting.options
        if value != first[setting.name]
    ]
    scripts = [_script(search, trial, {**first, **change}, stalls) for change in ({}, *changes)]
    needs = reduce(Needs.joined, (inspect_loss(loss, script) for script in scripts))
    for change, script in zip(({}, *changes), scripts, strict=True):
        if all(value in search.grids.get(name, ()) for name, value in change.items()):
            with suppress(CallTimeoutError):  # Only the trials that hang are to fail, later.
                _check_one_step(adapted(loss, needs), script)
    return needs


def _script(
    search: Search, trial: Trial, parameters: Mapping[str, Value], stalls: StallWatch
) -> Script:
    phase, spec = trial.phases[-1], trial.spec
    options = phase.loss.option_values(parameters)  # The trials of a pack share these.
    others = _other_parameters(search, parameters), _largest_parameters(search, parameters)
    labels, knowledge = spec.data.supervision.train, dict(phase.knowledge)
    if COSINES in knowledge and spec.teacher:  # The real ones have not been computed yet.
        shape = len(labels), sum(view.tiles**2 for view in spec.teacher.views), labels.shape[1]
        knowledge[COSINES] = np.random.default_rng(0).random(shape, np.float32) / 10
    return Script(
        [parameters, *(each | options for each in others)],
        labels,
        knowledge,
        phase.epochs,
        is_one_step=not PluginSource(phase.loss.plugin_sources).may_keep_state(),
        on_batch=stalls.step,
        feature_width=spec.feature_width,
    )


def _option_hint(loss: type[Loss], error: BaseException) -> str:
    """Name the option that a loss lacks, if it has failed on a field of `Batch` that is None."""
    code = "".join(loss.plugin_sources.values())
    for field, option in ((".features", "reads_features"), (".strong_", "strong_view")):
        if "NoneType" in str(error) and field in code and not getattr(loss, option):
            return f". Set `{option} = True` in {loss.__name__}."
    return ""


def _check_one_step(loss: type[Loss], script: Script) -> None:
    beside_itself = _pack_losses(loss, script, [0, 0])
    as_first = _pack_losses(loss, script, [0, 1])[0]
    as_second = _pack_losses(loss, script, [1, 0])[1]
    beside_other = torch.stack([as_first, as_second])
    if not torch.allclose(beside_itself, beside_other, rtol=1e-4, atol=1e-7, equal_nan=True):
        raise UserError(
            "one trial's loss depends on another's logits or parameters. Keep the first axis "
            "apart: write x.sum(dim=(1, 2), keepdim=True), not x.sum(), and never index it."
        )


def _other_parameters(search: Search, parameters: Mapping[str, Value]) -> dict[str, Value]:
    """Give each parameter another value from its grid, where the grid has one."""
    grids = search.grids
    return {
        name: next((other for other in grids.get(name, ()) if other != value), value)
        for name, value in parameters.items()
    }


def _largest_parameters(search: Search, parameters: Mapping[str, Value]) -> dict[str, Value]:
    """Give each parameter the largest value of its grid, since it may set the size of a tensor."""
    grids = search.grids
    return {name: max(grids.get(name, [value]), key=_size) for name, value in parameters.items()}


def _size(value: Value) -> float:
    """A parameter may also take a word, which the loss sees as 0."""
    return 0 if isinstance(value, str) else value


def _pack_losses(loss_class: type[Loss], script: Script, trials: Sequence[int]) -> Tensor:
    """Build the loss for a pack of these trials, and run one forward and backward pass."""
    context = script.context(loss_class, trials)
    rows = torch.arange(min(_BATCH_SIZE, len(context.labels)))
    logits = script.logits(trials, len(rows)).requires_grad_().clone()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        loss = loss_class(context)
        if not script.is_one_step:
            loss.before_epoch(script.predictions(loss, trials, 0))
        value = loss(logits, script.batch(loss, rows, script.epochs[0], strong=logits))
    value.sum().backward()
    if any(tensor.shape[:1] != (len(trials),) for tensor in loss.state.values()):
        raise UserError("each tensor of `state` must have the trials as its first axis.")
    return value.detach()
