"""Chooses the device that torch computes on, and knows how the types of GPU differ."""

import gc

import numpy as np
import torch
from torch import Tensor

from trainables.io.hardware import cpu_has_bf16, cuda_precisions

CPU = torch.device("cpu")
CUDA, APPLE = "cuda", "mps"
"""The device types of NVIDIA's and of Apple's GPUs."""
_AUTOCAST_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def is_cuda(device: torch.device) -> bool:
    return device.type == CUDA


def is_apple(device: torch.device) -> bool:
    """Say whether this is Apple's GPU, which has no float64 and no safe asynchronous copies."""
    return device.type == APPLE


def find_device(name: str) -> torch.device | None:
    """Return the device that `cpu`, `cuda` or `mps` names, or None if torch sees no such device."""
    device_type = {"cpu": "cpu", "cuda": CUDA, "mps": APPLE}[name]
    if not torch.get_device_module(device_type).is_available():
        return None
    return torch.device(device_type)


def choose_device(gpu: bool) -> torch.device:
    """Return a GPU if `gpu` is set and there is one, and otherwise the CPU."""
    configure_arithmetic()
    if not gpu:
        return CPU
    return find_device("cuda") or find_device("mps") or CPU


def configure_arithmetic() -> None:
    """Make fp32 arithmetic use all its bits, for the whole process.

    On recent NVIDIA GPUs, torch by default rounds a convolution's inputs to TF32, which keeps 10 of
    fp32's 23 bits.
    """
    # torch has two sets of these switches, and raises an error when it finds that they disagree.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.fp32_precision = "ieee"  # type: ignore[attr-defined]
    torch.backends.cudnn.fp32_precision = "ieee"
    # Batches have at most two shapes, so it is worth letting cuDNN time its convolutions.
    torch.backends.cudnn.benchmark = True


def fast_precisions(device: torch.device) -> tuple[str, ...]:
    """Return the precisions that the device computes natively, the best first."""
    if is_cuda(device):
        major, _ = torch.get_device_module(device).get_device_capability(device)
        return cuda_precisions(major)
    if device.type == "cpu" and cpu_has_bf16():
        return "bf16", "fp32"
    return ("fp32",)


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """Return a context in which a network computes in this value of the setting `precision`."""
    return torch.autocast(device.type, _AUTOCAST_TYPES.get(precision), precision in _AUTOCAST_TYPES)


def describe_device(device: torch.device) -> str:
    if is_cuda(device):
        return str(torch.get_device_module(device).get_device_name(device))
    return "Apple's GPU" if is_apple(device) else "the CPU"


def pinned_for(device: torch.device, tensor: Tensor) -> Tensor:
    """Return a CPU tensor in the kind of memory from which `send` need not wait for the device."""
    return tensor.pin_memory() if is_cuda(device) else tensor


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to the device. On CUDA, the copy is queued behind the work under way."""
    # An asynchronous copy to Apple's GPU can read its source after that has been freed.
    return pinned_for(device, tensor).to(device, non_blocking=is_cuda(device))


def from_numpy(array: np.ndarray, device: torch.device) -> Tensor:
    """Put an array on the device. float64 becomes float32 on a device that lacks it."""
    tensor = torch.from_numpy(array)
    if tensor.dtype == torch.float64 and is_apple(device):
        tensor = tensor.float()
    return tensor.to(device)


def release_memory(device: torch.device) -> None:
    """Wait for a GPU, and free its unused memory. After a CUDA error, this raises that error."""
    if device.type != "cpu":
        module = torch.get_device_module(device)
        module.synchronize()
        gc.collect()
        module.empty_cache()
