"""Making sure that a job's inputs are whole and on this node."""

from trainables.storage.base import Folder, Storage
from trainables.storage.node_cache import fetch_missing
from trainables.training.jobs import Inputs


class LostInputError(Exception):
    """A cache is gone or was cut short. The driver builds it again."""


def local_inputs(inputs: Inputs, cache: Storage | None) -> Inputs:
    if cache:
        try:
            folder = fetch_missing(cache, inputs.sizes)
        except FileNotFoundError as error:
            raise LostInputError(str(error)) from error
        inputs = inputs.moved(lambda path: folder / path.name)
    for path in inputs.paths:
        if Folder(path.parent).size(path.name) != inputs.sizes[path.name]:
            raise LostInputError(f"{path} is gone or cut short")
    return inputs
