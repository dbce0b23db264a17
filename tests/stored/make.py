"""Store a workspace and a model in today's formats: python tests/stored/make.py FOLDER"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from PIL import Image

from trainables.data.benchmarks.digits import make_digits
from tuner._annotate.assignments import Seat
from tuner._annotate.messages import Reply
from tuner._annotate.opening import build_project, locked_project
from tuner._annotate.task_queue import TaskQueue
from tuner._annotate.worklist import project_worklist
from tuner._workspace.workspace import Workspace

# MLflow stores the folder's path and the user's name.
HOME = Path("/tmp/stored")
ENVIRONMENT = {**os.environ, "LOGNAME": "user"}
SHORT = "--set epochs=3 --set precision=fp32"
HEADS = f"--preset probe --set backbone=tiny --set resolution=32 {SHORT}"
TRAINING = [
    f"sweep mosaics cs_cd {HEADS} --grid lambda=0.1,0.3 --grid a=1,2 --set eta=0.3 --set phi=0.4"
    " --set gamma=1e-4 --seeds 2",
    f"study study.yaml mosaics {HEADS}",
    f"train mosaics em --preset tiny --set head=patch {SHORT}",
    f"train answers an {HEADS}",
    f"auto mosaics {HEADS} --seeds 1",
]
STUDY = "version: 1\nname: rates\nbase: {method: an}\nfactors: {lr: [1e-3, 1e-2]}\nseeds: 1\n"


def tuner(command):
    words = sys.executable, "-m", "tuner", *command.split(), "--json"
    return json.loads(subprocess.check_output(words, cwd=HOME, env=ENVIRONMENT))


def write_inputs():
    """The answers are copied from the mosaics' own labels."""
    digits, tags = make_digits(), {}
    (HOME / "images").mkdir(parents=True)
    for row in range(60):
        Image.fromarray(digits.test.pictures[row]).save(HOME / f"images/{row:02}.png")
        tags[f"{row:02}.png"] = [f"d{column}" for column in digits.test.labels[row].nonzero()[0]]
    rows = (f"{name},{' '.join(labels)}\n" for name, labels in tags.items())
    (HOME / "labels.csv").write_text("image,tags\n" + "".join(rows))
    (HOME / "classes.txt").write_text("".join(f"d{digit}\n" for digit in range(10)))
    (HOME / "study.yaml").write_text(STUDY)
    workspace, sources = (
        Workspace(HOME / "tuner-workspace"),
        (HOME / "images", HOME / "classes.txt"),
    )
    project = build_project(workspace, "answers", "lpa-1", *sources, None)
    with locked_project(project, "lpa-1"):
        tasks, seat = TaskQueue(project_worklist(project, "lpa-1"), print), Seat("script")
        for index in range(20):
            item = tasks.item(tasks.turn(seat).task.key)
            tasks.answer(seat, item, Reply(f"answer-{index}", 1 + index % 3, tags[item.image][:1]))


def main(out):
    out.mkdir()
    write_inputs()
    tuner("data add mosaics labels.csv")
    expected = {"training": {command: tuner(command) for command in TRAINING}}
    tuner("export mosaics em --out model.safetensors")
    expected["reading"] = {
        command: tuner(command)
        for command in (
            "data check mosaics",
            "annotate --name answers --summary",
            "predict model.safetensors images/00.png images/01.png",
        )
    }
    tuner("report --out report")
    expected["tables"] = {path.name: path.read_text() for path in HOME.glob("report/tables/*.csv")}
    tuner("gc --all --yes")
    for drawn in ("report", "tuner-workspace/reports", "tuner-workspace/locks"):
        shutil.rmtree(HOME / drawn)
    for drawn in list(HOME.glob("tuner-workspace/mlflow/artifacts/*/*/artifacts/report*")):
        shutil.rmtree(drawn)
    shutil.move(HOME / "model.safetensors", out)
    (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    with tarfile.open(out / "workspace.tar.xz", "w:xz") as archive:
        archive.add(HOME, ".", filter=lambda each: each.replace(uname="", gname="", deep=False))
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
