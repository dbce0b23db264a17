"""One step of a user's loss on made-up logits, so that its mistakes show before any training."""

import torch

from search_spaces.errors import UserError
from trainables.methods.interface import Batch, Context
from trainables.methods.plugin_files import describe_failure
from tuner._planning.trials import Trial

_TRIALS, _IMAGES = 2, 3


def rehearse(trial: Trial) -> None:
    phase, labels = trial.phases[-1], torch.from_numpy(trial.material.data.supervision.train)
    assert phase.loss.plugin
    numbers = phase.loss.numbers([phase.parameters] * _TRIALS)
    parameters = {name: torch.tensor(values) for name, values in numbers.items()}
    knowledge = {name: torch.from_numpy(array) for name, array in phase.knowledge.items()}
    rows = torch.arange(min(_IMAGES, len(labels)))
    shape = (_TRIALS, len(rows), labels.shape[1])
    logits = torch.zeros(shape, requires_grad=True)
    try:
        loss = phase.loss(Context(parameters, knowledge, labels, _TRIALS))
        strong = logits if loss.strong_view else None
        value = loss(logits, Batch.of(rows, labels, phase.epochs.start, strong))
        got = list(value.shape) if isinstance(value, torch.Tensor) else type(value).__name__
        if got != [_TRIALS]:
            raise UserError(
                f"compute must give one loss for each trial, [T], but for logits {list(shape)} "
                f"it gave {got}. End with .mean(dim=(1, 2))."
            )
        if any(tensor.shape[:1] != (_TRIALS,) for tensor in loss.state.values()):
            raise UserError("each tensor of `state` must have the trials as its first axis.")
        value.sum().backward()
    except Exception as error:
        raise UserError(f"the plug-in {describe_failure(error, phase.loss.plugin)}") from error
