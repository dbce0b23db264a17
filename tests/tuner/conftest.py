import pytest

from tests.support import SHORT_GRID, train_here
from tests.tuner.disturbance import SETTINGS


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The test score of each of four seeds."""
    workspace = tmp_path_factory.mktemp("undisturbed")
    plan, _ = train_here(workspace, settings=SETTINGS, grid=SHORT_GRID, gpus_per_trial=0, seeds=4)
    return list(plan.current.test_maps)
