"""What labelling has cost so far."""

from collections import defaultdict
from statistics import fmean

from tuner._annotation.journal import read_history
from tuner._annotation.modes import MODES
from tuner._annotation.project import check_known, journal_path, project_names
from tuner._workspace.workspace import Workspace


def measured_seconds(workspace: Workspace, name: str | None = None) -> dict[str, tuple[float, int]]:
    """For each mode with answers, the mean active seconds an image and the number of images.

    Over one project, or over all of the workspace's.
    """
    if name is not None:
        check_known(workspace, name)
    seconds = defaultdict(list)
    for project in project_names(workspace) if name is None else [name]:
        for answer in read_history(journal_path(workspace, project)).answers():
            seconds[answer.mode].append(answer.seconds)
    return {mode: (fmean(seconds[mode]), len(seconds[mode])) for mode in MODES if mode in seconds}
