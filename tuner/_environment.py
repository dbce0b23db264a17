"""Sets the environment variables that configure Ray, MLflow, ONNX Runtime and the model hub."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def switch_off_telemetry() -> None:
    """Switch off usage reporting. Call this before any of those libraries is imported."""
    os.environ.update(
        DO_NOT_TRACK="true",
        HF_HUB_DISABLE_TELEMETRY="1",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
        ORT_DISABLE_TELEMETRY="1",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="",
    )


@contextmanager
def overriding(variables: Mapping[str, str]) -> Iterator[None]:
    """Set these variables during the block, and restore them afterwards."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)
