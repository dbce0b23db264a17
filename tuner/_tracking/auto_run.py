"""The MLflow run of `auto`'s winner. Its candidates are recorded as the sweeps that they are."""

from dataclasses import asdict

from tuner._results import AutoResult
from tuner._tracking.recorder import Recorder

VERSION = 1


def record_auto(recorder: Recorder, auto_id: str, command: str, result: AutoResult) -> None:
    def write() -> None:
        tree, scores = recorder.tree(result.dataset, auto_id), result.test_map
        parameters = {"dataset": result.dataset, "preset": result.preset, "labels": result.labels}
        # `export` logs its model to the node named `sweep`.
        run = tree.run("sweep", f"{result.dataset} auto", "auto", None, parameters)
        rows = list(map(asdict, result.leaderboard))
        tree.attach_json(run, "auto.json", {"version": VERSION, "leaderboard": rows})
        summary = {"test_map": scores.mean, "test_map_std": scores.std, "seeds": len(scores.seeds)}
        tree.log_changed(run, {**summary, "best_val_map": result.val_map})
        tree.tag(run, {"tuner.command": command, "best.method": result.method})
        tree.set_status(run, "FINISHED")

    recorder.later(auto_id, write)
