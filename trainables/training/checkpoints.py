"""One trial's state after one epoch, as a safetensors file: nothing is unpickled."""

from collections.abc import Mapping

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from trainables.files import check_version
from trainables.training.segments import CHECKPOINT, SegmentFolder

VERSION = 1


class LostCheckpointError(Exception):
    """The file is gone or was damaged. Planning again replays it."""


def save_checkpoint(folder: SegmentFolder, key: str, state: Mapping[str, Tensor]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    with folder.storage.writing(key + CHECKPOINT) as path:
        path.touch()
        mode = path.stat().st_mode
        save_file(tensors, path, metadata={"version": str(VERSION)})
        path.chmod(mode)  # safetensors makes its files private, and a storage is shared.


def load_checkpoint(folder: SegmentFolder, key: str) -> dict[str, Tensor]:
    try:
        with folder.storage.reading(key + CHECKPOINT) as path, safe_open(path, "pt") as file:
            check_version(path, int(file.metadata()["version"]), VERSION)
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (FileNotFoundError, SafetensorError) as error:
        folder.storage.delete(key + CHECKPOINT)
        raise LostCheckpointError(f"checkpoint {key}: {error}") from error
