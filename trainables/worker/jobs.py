"""The jobs that the driver sends to a worker, and the results that come back.

A segment is one epoch of one trial, and its key is a hash of everything that determines it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from search_spaces.metrics import MAP
from search_spaces.settings import Value
from trainables.io.fingerprints import fingerprint
from trainables.io.storage import Storage
from trainables.methods.catalogue import METHODS
from trainables.training.recipe import LOOP_VERSION, Setup

RELEASE = fingerprint(LOOP_VERSION, {m.loss.name: m.loss.version for m in METHODS.values()})
"""A hash of the versions of the loop and of every built-in loss.

A worker refuses a job if its hash differs from the driver's, because it would compute different
numbers and store them under the driver's keys.
"""


@dataclass(frozen=True)
class JobTrial:
    """One of the trials in a training job."""

    parameters: Mapping[str, Value]
    parent: str | None
    """The key of the checkpoint to start from, or None to start from the initial weights."""
    keys: tuple[str, ...]
    """The segment key of each epoch to train."""
    replayed: int = 0
    """How many of the first epochs already have a result, and run again to restore a checkpoint."""


@dataclass(frozen=True)
class TrainJob:
    """Train one trial, or a pack of them, for consecutive epochs."""

    setup: Setup
    members: tuple[JobTrial, ...]
    first_epoch: int
    metric: str = MAP
    """The metric whose best epoch keeps its checkpoint."""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(key for member in self.members for key in member.keys)

    @property
    def id(self) -> str:
        return self.keys[-1]


@dataclass(frozen=True)
class ScoreJob:
    """Score a selected epoch on the test set."""

    setup: Setup
    parameters: Mapping[str, Value]
    key: str
    epoch: int

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.key,)

    @property
    def id(self) -> str:
        return self.keys[-1]


@dataclass(frozen=True)
class MeasureJob:
    """Measure the peak memory of a few training steps."""

    setup: Setup
    parameters: tuple[Mapping[str, Value], ...]
    keys: tuple[str]
    """A name for the measurement, which serves as the job's id. It is no segment's key."""

    @property
    def id(self) -> str:
        return self.keys[-1]


Job = TrainJob | ScoreJob | MeasureJob


@dataclass(frozen=True)
class Placement:
    """The threads and device that a job may use, and where it reads and writes files."""

    segments: Storage
    threads: int
    gpu: bool
    cache: Storage | None = None
    """Where to download the inputs from, for a node that shares no disk with the driver."""
    release: str = RELEASE
    devices_out_of_use: frozenset[str] = frozenset()
    """A worker that Ray puts on one of these devices must not run the job."""
    driver_node: str | None = None
    """Ray's id of the node that has the workspace, if there is a `cache` to download from."""
    driver_cache: Path | None = None
    """The workspace's caches, which a worker on `driver_node` reads in place."""
    max_seconds: float | None = None
    """What is left of `--trial-timeout` for this job."""


@dataclass(frozen=True)
class Worker:
    """The Ray worker that has been given a job."""

    node_id: str
    device: str
    """Names its GPU, or its node if it has none."""
    output_offsets: Mapping[str, int]
    """The files of its stdout and stderr, with their sizes at the start of the job."""
    refuses: bool
    """Whether it refuses the job, because its device is out of use."""
    stall_file: str
    """Gets the stack if the job stops making steps."""
    timeout_file: str
    """Gets the stack if the job runs out of time, just before the worker ends."""


@dataclass(frozen=True)
class Printed:
    """New bytes in the file of a worker's stdout or stderr."""

    path: str
    start: int
    content: bytes
    end: int
    """The file's size. It is past the end of `content` if there was too much to read."""


@dataclass(frozen=True)
class WorkerOutput:
    """What a worker has printed since given offsets, and its report of a stall, if any."""

    printed: tuple[Printed, ...]
    stall: str


@dataclass(frozen=True)
class Memory:
    """A job's peak memory and its device's total memory, in bytes."""

    peak: int
    total: int


Fault = Literal["trial", "crash", "transient", "memory", "storage", "device", "node"]
"""What caused an error. It decides whether the trial fails or is retried.

- `trial`: the trial's own code or settings. The trial fails.
- `crash`: the worker ended itself, as by a segmentation fault. The job is retried a few times, and
  then the trial fails.
- `transient`: the worker was killed, or the host's memory ran out. The job is retried a few times,
  and then its stage is left without a winner.
- `memory`: the GPU ran out of memory. The job is retried with a larger share of it.
- `storage`: a file is missing or cannot be read or written. The job is retried a few times.
- `device`: a CUDA error. The job is retried, and a GPU that keeps failing is taken out of use.
- `node`: the machine cannot train at all, as with a full disk. It is taken out of use at once.
"""


@dataclass(frozen=True)
class StepResult:
    """The result of one step of a job: an epoch, a test score, a measurement or an error."""

    manifest: str | None = None
    """The name of the manifest written in this step, which holds the scores."""
    trained: tuple[str, ...] = ()
    """Keys of the segments trained for the first time."""
    replayed: tuple[str, ...] = ()
    """Keys of the segments that already had a result, and were trained again."""
    saved: tuple[str, ...] = ()
    """Keys of the checkpoints written in this step."""
    discarded: tuple[str, ...] = ()
    """Keys of the checkpoints deleted in this step."""
    memory: Memory | None = None
    error: str | None = None
    fault: Fault = "trial"
