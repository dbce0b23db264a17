"""Loads a dataset by its name: a benchmark, an added dataset or a labelling project."""

from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.errors import UserError, unknown_choice
from trainables.data.benchmarks.catalogue import DATASETS, load_dataset
from trainables.data.dataset import Dataset
from tuner._datasets.names import own_datasets
from tuner._progress import Progress
from tuner._workspace.workspace import Workspace

if TYPE_CHECKING:
    from tuner._datasets.reviewed import Reviewed


class DatasetLoader:
    """Loads each dataset once for a command. A dry run does not create the workspace."""

    def __init__(self, workspace: Workspace, dry_run: bool, progress: Progress) -> None:
        self._workspace = workspace
        self._dry_run = dry_run
        self._progress = progress
        self._loaded: dict[str, Dataset] = {}

    def load(self, name: str, folder: Path | None) -> Dataset:
        """Return the dataset. `folder` is the value of `--data`."""
        if name not in self._loaded:
            load = self._load_benchmark if name in DATASETS else self._load_own
            self._loaded[name] = load(name, folder.expanduser() if folder else None)
        return self._loaded[name]

    def is_feature_table(self, name: str, folder: Path | None) -> bool:
        return name not in DATASETS and self.load(name, folder).test.features is not None

    def _load_benchmark(self, name: str, folder: Path | None) -> Dataset:
        may_write = self._workspace.exists or not self._dry_run
        return load_dataset(name, folder, self._workspace.cache if may_write else None)

    def _load_own(self, name: str, folder: Path | None) -> Dataset:
        reviewed = self.read_own(name, folder)
        return reviewed.dataset.for_training(reviewed.pictures)

    def read_own(self, name: str, folder: Path | None, whole_project: bool = False) -> "Reviewed":
        """Read an added dataset or a project, as `read_reviewed` does. Its images must exist."""
        # These import SciPy, which a sweep on a benchmark does not need.
        from tuner._datasets.projects.dataset import refresh_dataset
        from tuner._datasets.projects.project import project_names
        from tuner._datasets.reviewed import read_reviewed
        from tuner._datasets.storage import check_images_exist

        workspace = self._workspace
        refresh_dataset(workspace, name, self._progress.track_images, folder, to_train=True)
        names = sorted({*own_datasets(workspace.datasets), *project_names(workspace)})
        if name not in names:
            error = unknown_choice("dataset", name, [*DATASETS, *names])
            raise UserError(f"{error} `tuner data add NAME PATH` adds your own.")
        reviewed = read_reviewed(
            workspace, name, folder, self._progress.track_images, whole_project
        )
        check_images_exist(name, reviewed.pictures)
        return reviewed
