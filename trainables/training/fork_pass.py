"""The pass over the train set at a fork, which is the same for every trial that starts there."""

from collections.abc import Iterator

from torch import Tensor

from trainables.methods.interface import Batch, Predictions
from trainables.training.loop import Pack

_latest: dict[tuple[str, float, str], list[tuple[Tensor, Tensor]]] = {}
"""Logits and rows of one fork. It lasts as long as the worker."""


def predictions_at(parent: str, pack: Pack, epoch: int) -> Predictions:
    """For a pack of one, as restored from `parent`."""

    def predictions() -> Iterator[tuple[Tensor, Batch]]:
        fork = parent, pack.model.boost, str(pack.device)
        if fork not in _latest:
            _latest.clear()
            _latest[fork] = [
                (logits, batch.rows) for logits, batch in pack.train_predictions(epoch)
            ]
        for logits, rows in _latest[fork]:
            yield logits.clone(), Batch.of(rows, pack.loss.context.labels, epoch)

    return predictions
