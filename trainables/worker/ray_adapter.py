"""The two classes that Ray runs in its workers: a Tune trainable and a feature extractor.

The driver imports this module too, so torch is imported only inside the methods.
"""

import platform
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray import tune

from trainables.io.allocator import keep_freed_memory
from trainables.io.streams import flush_output
from trainables.models.feature_cache import Extraction
from trainables.worker.jobs import Job, Placement, StepResult, Worker
from trainables.worker.node_cache import fetch_missing
from trainables.worker.output import (
    empty_stack_file,
    log_abrupt_exits,
    new_output,
    output_offsets,
    read_output,
    with_output,
)
from trainables.worker.watchdog import StallWatch, TimeLimit


class JobTrainable(tune.Trainable):
    """Runs a job as a Tune trial.

    The first `step` says which worker has the job, and each later one returns a `StepResult`
    with the worker's new output.
    """

    _steps: Iterator[dict[str, Any]]

    def setup(self, config: dict[str, Any]) -> None:
        keep_freed_memory()
        log_abrupt_exits()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._steps = _steps_of(new_config["job"], new_config["placement"])
        return True

    def step(self) -> dict[str, Any]:
        content = next(self._steps, {"done": True})
        return {"worker": None, "actor": None, "step_result": None, "output": None, **content}


def _steps_of(job: Job, placement: Placement) -> Iterator[dict[str, Any]]:
    worker = _this_worker(placement)
    yield {"worker": worker, "actor": ray.get_runtime_context().current_actor}
    # Ray cannot be told to avoid a device. Occupying it keeps other jobs away, until the driver
    # stops this trial.
    while worker.refuses:
        time.sleep(1)
        yield {}
    if worker.node_id != placement.driver_node:
        placement = replace(placement, driver_cache=None)
    offsets = dict(worker.output_offsets) if job.setup.runs_a_plugin else {}
    for result in _watched_results(job, placement, worker):
        flush_output()
        output = new_output(worker, offsets)
        offsets |= {printed.path: printed.end for printed in output.printed}
        if result.error:
            error = with_output(result.error, read_output(worker.output_offsets))
            result = replace(result, error=error)
        yield {"step_result": result, "output": output}


def _watched_results(job: Job, placement: Placement, worker: Worker) -> Iterator[StepResult]:
    from trainables.worker.run import run_job

    with (
        Path(worker.stall_file).open("w", encoding="utf-8", errors="replace") as stall_file,
        Path(worker.timeout_file).open("wb") as timeout_file,
    ):
        stalls = StallWatch(partial(print, file=stall_file, flush=True), stall_file.fileno())
        seconds = placement.max_seconds
        limit = None if seconds is None else TimeLimit(seconds, timeout_file.fileno())
        yield from run_job(job, placement, stalls, limit)


def _this_worker(placement: Placement) -> Worker:
    node_id = ray.get_runtime_context().get_node_id()
    device = f"node {platform.node()} ({node_id[-6:]})"
    if placement.gpu:
        device = f"GPU {ray.get_gpu_ids()[0]} of {device}"
    offsets = output_offsets()
    return Worker(
        node_id,
        device,
        offsets,
        refuses=device in placement.devices_out_of_use,
        stall_file=empty_stack_file("stall", offsets),
        timeout_file=empty_stack_file("timeout", offsets),
    )


class FeatureActor:
    """Computes a frozen backbone's features for batches of images.

    `weights` maps the name of the weights file to its size. It is empty for random weights.
    """

    def __init__(
        self, extraction: Extraction, weights: Mapping[str, int], placement: Placement
    ) -> None:
        import torch

        from trainables.models.extractor import Extractor

        assert placement.cache
        keep_freed_memory()
        torch.set_num_threads(placement.threads)
        folder = fetch_missing(placement.cache, weights)
        weights_file = next((folder / name for name in weights), None)
        # The GPU is first used in `extract`, where an error does not end the actor.
        self._extractor = cache(partial(Extractor, extraction, weights_file, placement.gpu))

    def extract(self, pixels: np.ndarray) -> np.ndarray:
        return self._extractor().extract(pixels)
