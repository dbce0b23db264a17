"""Checks that this machine, and each node of a running cluster, is ready for a sweep."""

import os
import platform
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import psutil

from search_spaces.errors import UserError
from search_spaces.presets import PRESETS
from trainables.data.benchmarks.catalogue import load_dataset
from trainables.io.files import can_write_in, nearest_existing
from trainables.io.hardware import local_hardware, usable_memory
from trainables.io.storage import Storage
from trainables.io.storage_address import open_storage
from trainables.worker.jobs import RELEASE
from trainables.worker.node_cache import node_cache
from tuner._backbones.weights import PRETRAINED, default_weights, is_downloaded
from tuner._datasets.names import own_datasets
from tuner._datasets.storage import load_own
from tuner._doctor.checks import Check
from tuner._execution.ray.cluster import (
    current_node_id,
    find_cluster,
    live_nodes,
    node_name,
    run_on_nodes,
)
from tuner._execution.ray.session import joined
from tuner._wording import counted, first_line, last_line, size
from tuner._workspace.sharing import check_round_trip, shared_storage
from tuner._workspace.workspace import Workspace

_PACKAGES = ("partial-label-tuner", "torch", "torchvision", "timm", "ray", "mlflow")
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs")
_LOW_DISK_BYTES = 20e9


def check_machine(
    workspace: Workspace, storage_flag: str | None, data: Mapping[str, Path], address: str | None
) -> list[Check]:
    """Check this machine and, if `address` is given, every node of that Ray cluster.

    `storage_flag` is the value of `--storage`. `data` has the folder of each dataset in `--data`.
    """
    storage_address = storage_flag or os.environ.get("TUNER_STORAGE")
    storage = open_storage(storage_address) if storage_address else shared_storage(workspace)
    versions = ", ".join(f"{name} {number}" for name, number in _versions().items())
    checks = [Check("versions", "ok", versions)]
    if not address:  # On a cluster, each node checks its own hardware.
        checks += _check_hardware()
    checks.append(_check_disk("workspace", workspace.root))
    checks += _check_file_system(workspace)
    checks += _check_weights()
    checks += _check_datasets(workspace, data)
    if storage:
        try:
            check_round_trip(storage)
        except OSError as error:
            return [*checks, Check("storage", "problem", str(error))]
        checks.append(Check("storage", "ok", f"{storage} can be written and read"))
    if address:
        with joined(address):
            checks += _check_cluster(storage)
    return checks


def _versions() -> dict[str, str]:
    packages = {package: version(package) for package in _PACKAGES}
    return {"python": platform.python_version(), **packages, "arithmetic": RELEASE[:8]}


def _check_hardware(gpus_in_ray: int = 0) -> list[Check]:
    """Check the CPU and the GPUs. `gpus_in_ray` is how many GPUs Ray offers on this node."""
    hardware = local_hardware()
    bf16 = "with bf16" if hardware.cpu_bf16 else "without bf16"
    memory = f"{size(usable_memory())} of memory"
    cpu = Check("CPU", "ok", f"{counted(hardware.cores, 'core')}, {bf16}, and {memory}")
    if hardware.gpus < gpus_in_ray:
        detail = (
            f"Ray offers {gpus_in_ray}, but torch sees {hardware.gpus}. Check the NVIDIA driver."
        )
        return [cpu, Check("GPU", "problem", detail)]
    if not hardware.gpus:
        detail = "torch sees none. On a CPU, use --preset probe or small."
        return [cpu, Check("GPU", "warning", detail)]
    from trainables.gpu_check import check_gpus

    gpus = [Check("GPU", "ok" if passed else "problem", text) for passed, text in check_gpus()]
    return [cpu, *gpus]


def _check_disk(name: str, folder: Path, largest_cache: int = 0) -> Check:
    if not can_write_in(folder):
        return Check(name, "problem", f"{folder} cannot be written.")
    free = shutil.disk_usage(nearest_existing(folder)).free
    detail = f"{size(free)} free for {folder}"
    if free < largest_cache:
        return Check(
            name, "problem", f"{detail}, but the largest cache takes {size(largest_cache)}."
        )
    return Check(name, "warning" if free < _LOW_DISK_BYTES else "ok", detail)


def _check_file_system(workspace: Workspace) -> Iterator[Check]:
    """Warn if the workspace is on a network file system."""
    mounts = [
        mount
        for mount in psutil.disk_partitions(all=True)
        if workspace.root.is_relative_to(mount.mountpoint)
    ]
    if not mounts:
        return
    file_system = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype
    if file_system.startswith(_NETWORK_FILE_SYSTEMS):
        detail = (
            f"it is on {file_system}, where SQLite is not safe. "
            "Name a local --workspace, and give this folder as --storage."
        )
        yield Check("workspace", "warning", detail)


def _check_weights() -> Iterator[Check]:
    """Say for each preset whether its default weights are downloaded already."""
    for preset in PRESETS.values():
        backbone = str(preset.settings["backbone"])
        for weights in PRETRAINED.get(backbone, ()):
            if weights.name != default_weights(backbone, preset.pretrained):
                continue
            name = f"weights of preset {preset.name}"
            if is_downloaded(weights):
                yield Check(name, "ok", f"{backbone} {weights.name} is downloaded")
            else:
                source = weights.url or weights.hub_repository
                detail = f"{backbone} {weights.name} will be downloaded from {source}"
                yield Check(name, "warning", detail)


def _check_datasets(workspace: Workspace, data: Mapping[str, Path]) -> Iterator[Check]:
    """Load each dataset that `--data` names, and each one that was added to the workspace."""
    added = own_datasets(workspace.datasets)
    for name in dict.fromkeys([*data, *added]):
        folder = data[name].expanduser() if name in data else None
        try:
            if name in added:
                dataset = load_own(workspace.datasets, name, folder)
            else:
                dataset = load_dataset(name, folder)
        except UserError as error:
            yield Check(f"data {name}", "problem", first_line(str(error)))
        else:
            images = len(dataset.official_train) + len(dataset.test)
            yield Check(f"data {name}", "ok", f"{images:,} images")


def _check_cluster(storage: Storage | None) -> Iterator[Check]:
    """Run `_check_node` on every live node, and then check the cluster as a whole."""
    nodes = live_nodes()
    gpus_by_node = {node["NodeID"]: int(node["Resources"].get("GPU", 0)) for node in nodes}
    marker_file = f".check-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        if storage:
            with storage.writing(marker_file) as path:
                path.touch()
            stack.callback(storage.delete, marker_file)
        results = run_on_nodes(nodes, _check_node, _versions(), gpus_by_node, storage, marker_file)
    for node, result in zip(nodes, results, strict=True):
        if isinstance(result, Exception):
            detail = f"it does not run on this node: {last_line(str(result))}"
            result = [Check("tuner", "problem", detail)]
        for check in result:
            yield replace(check, name=f"{node_name(node)} {check.name}")
    if any(isinstance(result, Exception) for result in results):
        return

    cluster = find_cluster()
    cores = sum(node.cores for node in cluster.nodes)
    gpus = sum(node.gpus for node in cluster.nodes)
    detail = f"trials can use {cores} cores and {gpus} GPUs"
    yield Check("cluster", "ok" if cores else "problem", detail)
    if cluster.remote and not storage:
        detail = "a cluster of several nodes needs --storage or TUNER_STORAGE."
        yield Check("storage", "problem", detail)
    if cluster.elastic and not any(node["Resources"].get("CPU") for node in nodes):
        detail = "no worker is running, so none was checked. Run this again during a sweep."
        yield Check("workers", "warning", detail)


def _check_node(
    driver_versions: dict[str, str],
    gpus_by_node: dict[str, int],
    storage: Storage | None,
    marker_file: str,
) -> list[Check]:
    """Check the node on which this runs as a Ray task.

    The driver has written `marker_file` to the storage. If this node cannot see that file, the
    two do not share the storage.
    """
    versions = _versions()
    differences = [
        f"{name} {versions[name]}, not {expected}"
        for name, expected in driver_versions.items()
        if versions[name] != expected
    ]
    if differences:
        checks = [Check("versions", "problem", "; ".join(differences))]
    else:
        checks = [Check("versions", "ok", "the same as on this machine")]
    # A node without a GPU is normal in a cluster, so that warning is dropped.
    hardware = _check_hardware(gpus_by_node[current_node_id()])
    checks += [check for check in hardware if check.state != "warning"]
    largest_cache = 0
    try:
        if storage and storage.size(marker_file) is None:
            detail = (
                f"{storage} is not shared: this node cannot see a file that was just put there."
            )
            checks.append(Check("storage", "problem", detail))
        elif storage:
            check_round_trip(storage)
            cache_sizes = [entry.size for entry in (storage / "cache").entries().values()]
            largest_cache = max(cache_sizes, default=0)
            files = counted(len(cache_sizes), "file")
            detail = f"can be written and read, and has {files} of data and weights"
            checks.append(Check("storage", "ok", detail))
    except OSError as error:
        checks.append(Check("storage", "problem", str(error)))
    return [*checks, _check_disk("cache disk", node_cache(), largest_cache)]
