"""The driver's time and memory as a sweep grows: python benchmarks/scale.py [TRIALS…]

Each trial is one step of the tiny network, as a Ray Tune trial and an MLflow run of its own.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

import tuner


def measure(trials: int) -> dict[str, float]:
    grid = {"w_end": range(1, trials // 10 + 1), "b_end": range(-10, 0), "q3": [1]}
    settings = {"epochs": 1, "subsample": 0.02}
    with tempfile.TemporaryDirectory() as workspace:
        started = time.perf_counter()
        result = tuner.sweep(
            "digits", "gr", grid=grid, settings=settings, seeds=1, workspace=workspace, quiet=True
        )
        elapsed = time.perf_counter() - started
    assert result.trials.trained == trials
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"elapsed": elapsed, "cpu": time.process_time(), "megabytes": peak / 1024}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(int(sys.argv[2]))))
        sys.exit()
    print("Trials  Elapsed (s)  Driver CPU (s)  CPU a trial (ms)  Driver peak (MiB)")
    for count in map(int, sys.argv[1:] or (1000, 10_000)):
        found = json.loads(subprocess.check_output([sys.executable, __file__, "--one", str(count)]))
        print(
            f"{count:6}  {found['elapsed']:11.0f}  {found['cpu']:14.0f}  "
            f"{1000 * found['cpu'] / count:16.0f}  {found['megabytes']:17.0f}",
            flush=True,
        )
