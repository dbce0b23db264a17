"""One trial's state after one epoch, as a safetensors file: nothing is unpickled."""

from collections.abc import Mapping

from safetensors import SafetensorError, safe_open
from torch import Tensor

from trainables.files import check_version
from trainables.models.tensor_files import save_tensors
from trainables.training.segments import CHECKPOINT, SegmentFolder

VERSION = 1


class LostCheckpointError(Exception):
    """The file is gone or was damaged. Planning again replays it."""


def save_checkpoint(folder: SegmentFolder, key: str, state: Mapping[str, Tensor]) -> None:
    with folder.storage.writing(key + CHECKPOINT) as path:
        save_tensors(path, state, {"version": str(VERSION)})


def load_checkpoint(folder: SegmentFolder, key: str) -> dict[str, Tensor]:
    try:
        with folder.storage.reading(key + CHECKPOINT) as path, safe_open(path, "pt") as file:
            check_version(path, int(file.metadata()["version"]), VERSION)
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (FileNotFoundError, SafetensorError) as error:
        folder.storage.delete(key + CHECKPOINT)
        raise LostCheckpointError(f"checkpoint {key}: {error}") from error
