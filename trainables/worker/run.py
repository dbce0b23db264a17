"""Runs one job: trains its epochs, scores a checkpoint or measures memory. It needs no Ray."""

import gc
import platform
import re
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from search_spaces.metrics import BESIDES_MAP, MAP
from trainables.evaluation.metrics import validation_metrics
from trainables.io.files import is_disk_full
from trainables.methods.interface import Batch, Predictions
from trainables.models.devices import choose_device
from trainables.plugins.file_reads import lines_in_plugin
from trainables.training.loop import Pack
from trainables.training.state import member_state, restore_member
from trainables.worker.batch_size import BatchTooLargeError, check_batch_fits
from trainables.worker.checkpoints import (
    LostCheckpointError,
    load_checkpoint,
    save_checkpoint,
)
from trainables.worker.jobs import (
    RELEASE,
    Job,
    MeasureJob,
    Placement,
    StepResult,
    TrainJob,
)
from trainables.worker.memory import is_out_of_memory, measure_memory
from trainables.worker.node_cache import LostInputError, local_inputs
from trainables.worker.scoring import score_checkpoint
from trainables.worker.segments import (
    Segment,
    SegmentFolder,
    best_keys,
)
from trainables.worker.watchdog import StallWatch, TimeLimit

_DEVICE_ERROR = re.compile("CUDA (driver |unknown )?error|cuDNN error|no kernel image|No CUDA GPUs")


def run_job(
    job: Job,
    placement: Placement,
    stalls: StallWatch | None = None,
    limit: TimeLimit | None = None,
) -> Iterator[StepResult]:
    """Yield the result of each step, once its files are stored.

    An error in the job is not raised. It is yielded as the last result. The time that it takes
    to download the job's inputs is neither watched nor limited.
    """
    stalls = stalls or StallWatch(partial(print, file=sys.stderr))
    torch.set_num_threads(placement.threads)
    device = choose_device(placement.gpu)
    if problem := _node_problem(placement, device):
        yield StepResult(error=f"{platform.node()} {problem}", fault="node")
        return
    try:
        inputs = local_inputs(job.setup.inputs, placement.cache, placement.driver_cache)
        job = replace(job, setup=replace(job.setup, inputs=inputs))
        steps = _steps(job, SegmentFolder(placement.segments), device, stalls)
        yield from limit.applied_to(steps) if limit else steps
    except (Exception, SystemExit) as error:
        if _is_ray_stopping_the_worker(error):
            raise
        yield _error_result(error)
    if device.type == "cuda":  # Free the GPU's memory for the other workers that share it.
        torch.cuda.synchronize()  # After a CUDA error this raises, so Ray replaces the worker.
        gc.collect()
        torch.cuda.empty_cache()


def _steps(
    job: Job, folder: SegmentFolder, device: torch.device, stalls: StallWatch
) -> Iterator[StepResult]:
    if isinstance(job, TrainJob):
        yield from _train(job, folder, device, stalls)
    elif isinstance(job, MeasureJob):
        pack = Pack(job.setup, job.parameters, device)
        with stalls.watching(pack):
            memory = measure_memory(pack)
        yield StepResult(memory=memory)
    else:
        yield score_checkpoint(job, folder, device, stalls)


def _node_problem(placement: Placement, device: torch.device) -> str | None:
    """Return why this machine must not run the job, as a message that follows its name."""
    if placement.release != RELEASE:
        return "has a different release of tuner. Install the same release on every node."
    # Without an NVIDIA device, Ray was told of a GPU that does not exist, and the CPU is used.
    if placement.gpu and device.type == "cpu" and Path("/dev/nvidia0").exists():
        return "has a GPU that torch cannot use. Run `tuner doctor` there."
    return None


def _is_ray_stopping_the_worker(error: BaseException) -> bool:
    """Tell Ray's handler of SIGTERM from a plug-in, since both may call `sys.exit`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return isinstance(error, SystemExit) and frame.f_globals.get("__name__", "").startswith("ray.")


def _error_result(error: Exception | SystemExit) -> StepResult:
    """Describe an error and classify its cause. An OSError in a plug-in is the trial's fault."""
    if isinstance(error, SystemExit):
        cause = f"the trial's code called sys.exit({error.code!r}). Raise an exception instead."
        return StepResult(error=f"{cause}\n\n{traceback.format_exc()}", fault="trial")
    if isinstance(error, BatchTooLargeError):
        return StepResult(error=str(error), fault="trial")
    if is_disk_full(error):
        return StepResult(error=f"a disk of {platform.node()} is full: {error}", fault="node")
    in_plugin = bool(lines_in_plugin(error))
    if isinstance(error, LostCheckpointError | LostInputError | OSError) and not in_plugin:
        return StepResult(error=str(error), fault="storage")
    text = f"{type(error).__name__}: {error}\n\n{traceback.format_exc()}"
    if is_out_of_memory(error):
        return StepResult(error=text, fault="memory")
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        advice = (
            f"{platform.node()} ran out of memory. Free some, or lower batch_size or resolution"
        )
        return StepResult(error=f"{advice}. {text}", fault="transient")
    # A failed assertion in a kernel, such as an index out of range, comes from the trial's code.
    if _DEVICE_ERROR.search(str(error)) and "device-side assert" not in str(error):
        return StepResult(error=text, fault="device")
    return StepResult(error=text, fault="trial")


def _restore(pack: Pack, job: TrainJob, folder: SegmentFolder) -> None:
    """Load each trial's checkpoint. Go on after a damaged one, so that one attempt finds all."""
    lost = None
    for index, member in enumerate(job.members):
        try:
            if member.parent:
                restore_member(pack, index, load_checkpoint(folder, member.parent))
        except LostCheckpointError as error:
            lost = error
    if lost:
        raise lost


def _train(
    job: TrainJob, folder: SegmentFolder, device: torch.device, stalls: StallWatch
) -> Iterator[StepResult]:
    """Train the job's epochs. After each, validate, save checkpoints and write a manifest."""
    restoring = all(member.parent for member in job.members)
    pack = Pack(job.setup, [member.parameters for member in job.members], device, restoring)
    check_batch_fits(pack)
    _restore(pack, job, folder)
    # The segments so far of each trial that has not diverged. A diverged trial's head stays in the
    # pack, where it cannot affect the others.
    curves: dict[int, list[Segment]] = {index: [] for index in range(pack.size)}
    family = job.setup.inputs.family
    kept: set[str] = set()
    for step in range(len(job.members[0].keys)):
        epoch = job.first_epoch + step
        started = time.perf_counter()
        predictions = None
        if step == 0 and job.members[0].parent and not pack.recipe.frozen:
            predictions = checkpoint_predictions(job.members[0].parent, pack, epoch)
        with stalls.watching(pack):
            losses = pack.train_epoch(epoch, predictions)
            logits = pack.logits("val")
        seconds = (time.perf_counter() - started) / pack.size
        new: list[Segment] = []
        replayed: list[Segment] = []
        for index, curve in curves.items():
            member = job.members[index]
            key = member.keys[step]
            parent = member.keys[step - 1] if step else member.parent
            scores = {}
            if np.isfinite(losses[index]) and np.isfinite(logits[index]).all():
                scores = {"loss": float(losses[index]), **_validate(pack, logits[index])}
                save_checkpoint(folder, key, member_state(pack, index))
            segment = Segment(key, parent, epoch, seconds, **scores, family=family, torch=None)
            curve.append(segment)
            if step < member.replayed:
                replayed.append(segment)
            else:
                new.append(segment)
        del logits  # Free them now, or two epochs' logits would be in memory at once.
        manifest = folder.write_manifest(segments=new) if new else None
        curves = {index: curve for index, curve in curves.items() if not curve[-1].diverged}
        saved = {curve[-1].key for curve in curves.values()}
        kept |= saved
        # Another method may start from any epoch of a forkable loss, so all its checkpoints stay.
        unneeded: set[str] = set()
        if not job.setup.loss.forkable:
            best = {key for curve in curves.values() for key in best_keys(curve, job.metric)}
            unneeded = kept - saved - best
        kept -= unneeded
        discarded = [key for key in unneeded if folder.discard_unless_scored(key)]
        yield StepResult(
            manifest,
            trained=tuple(segment.key for segment in new),
            replayed=tuple(segment.key for segment in replayed),
            saved=tuple(saved),
            discarded=tuple(discarded),
        )
        if not curves:
            return


def _validate(pack: Pack, logits: np.ndarray) -> dict[str, Any]:
    labels = pack.supervision
    full, single = validation_metrics(logits, labels.val, labels.val_single)
    return {
        "val_map": full[MAP],
        "val_map_single": single[MAP],
        # Rounding keeps the ledger small.
        "other_scores": [[round(full[name], 6), round(single[name], 6)] for name in BESIDES_MAP],
    }


_cached_predictions: dict[object, list[tuple[Tensor, Tensor | None, Tensor]]] = {}
"""The logits, features and rows that `checkpoint_predictions` computed last, for later jobs."""


def checkpoint_predictions(parent: str, pack: Pack, epoch: int) -> Predictions:
    """Return the train-set predictions of a single trial just restored from checkpoint `parent`.

    The trials of a stage often start from the same warm-up checkpoint, so the worker caches them.
    """

    def predictions() -> Iterator[tuple[Tensor, Batch]]:
        cache_key = parent, pack.model.boost, pack.loss.reads_features, str(pack.device)
        if cache_key not in _cached_predictions:
            _cached_predictions.clear()
            _cached_predictions[cache_key] = [
                (logits, batch.features, batch.rows)
                for logits, batch in pack.train_predictions(epoch)
            ]
        for logits, features, rows in _cached_predictions[cache_key]:
            copied = None if features is None else features.clone()
            yield logits.clone(), Batch.of(rows, pack.loss.context.labels, epoch, features=copied)

    return predictions
