import socket

import pytest

from tests.support import write_voc
from trainables.io.hardware import local_hardware
from tuner._cli.main import main


@pytest.fixture(autouse=True)
def no_workers(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)
    monkeypatch.setattr(
        "tuner._execution.runner.needs_ray", lambda *_: pytest.fail("workers were started")
    )


def error_of(capsys, command):
    assert main(command.split()) == 2
    out, err = capsys.readouterr()
    assert out == ""
    return err


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("swep digits cs", "Did you mean 'sweep'?"),
        ("--workspace here data --json chek digits", "Did you mean 'check'?"),
        ("export digits --thresholds valid", "Did you mean 'validation'?"),
        ("sweep digits", "METHOD"),
        ("sweep digits cs --metric of2", "Choose from: map, auc, cp"),
        ("sweep digits cs --grid label_seed=0,1", "use --set label_seed=each"),
        ("sweep digits cs --set label_seed=-1", "at least 0"),
        ("train digits cs --seed -1", "--seed must be from 0"),
        ("sweep cocoo cs", "Did you mean 'coco'?"),
        ("sweep digits cs-cd", "Did you mean 'cs_cd'?"),
        ("sweep digits cs --preset prob", "Did you mean 'probe'?"),
        ("sweep digits cs --seed 2", "Did you mean '--seeds'?"),
        ("sweep digits cs --seeds 0", "--seeds must be"),
        ("sweep digits cs --seeds many", "--seeds"),
        ("sweep digits cs lr=1", "Did you mean --set lr=1?"),
        ("sweep digits cs --search stage", "Did you mean 'staged'?"),
        ("sweep digits cs --search published", "no winner for cs on digits"),
        ("sweep digits cs --set lamda=1", "Did you mean 'lambda'?"),
        ("sweep digits cs --set gamma=1", "gamma belongs to hill, cs_cd, cs_ic"),
        ("sweep digits cs --set lr", "KEY=VALUE"),
        ("sweep digits cs --set lr=nan", "lr must be a number, above 0"),
        ("sweep digits cs --set lr=1 --set lr=2", "lr twice"),
        ("sweep digits cs --set lr=1 --grid lr=1,2", "both --set and --grid"),
        ("sweep digits cs --set epochs=2.5", "whole number"),
        ("sweep digits cs --set precision=bfl16", "Did you mean 'bf16'?"),
        ("sweep digits ll_r_boostlu --preset probe", "spatial map before pooling. Use --preset"),
        ("sweep digits plc --preset probe", "two augmented views"),
        ("sweep digits em_apl --set epochs=1", "Raise epochs"),
        ("sweep digits cs --set count_sample=801", "800 train images have a known"),
        ("sweep digits cs_ic --set count_sample=20", "`cs_cd` estimates them"),
        ("sweep digits cs --plugin absent.py", "neither a file nor an installed module"),
        ("export digits cs", "no finished sweep of digits cs"),
        ("export digits cs --out .", "not a file that can be written"),
        ("predict absent.safetensors .", "no such file"),
        ("predict absent.safetensors . --out a.ods", "must end in .xlsx, .csv or .json"),
        ("sweep digits cs --set weights=randon", "Did you mean 'random'?"),
        ("sweep digits cs --set k_max=1", "exceeds k_max"),
        ("sweep digits cs --set subsample=0.001", "Raise subsample"),
        ("sweep digits cs --set backbone=resnet18", "resolution of at least 33"),
        ("sweep digits cs --grid lambda=", "at least one value"),
        ("sweep digits cs_cd --grid eta=0.1,0", "eta must be"),
        ("sweep digits cs_cd --set epochs=1", "Raise epochs"),
        ("sweep digits cs_cd --grid warmup_epochs=2,10", "lower warmup_epochs"),
        ("sweep digits full --set labels=random", "use `an`"),
        ("sweep digits cs --gpus-per-trial 2", "--gpus-per-trial must be"),
        ("sweep digits cs --data .", "Leave out --data"),
        ("sweep digits cs --tracking-uri nonsense://x", "cannot use --tracking-uri"),
        ("train coco an", "needs --data"),
        ("train coco an --data .", "instances_train2014.json"),
        ("ui", "no MLflow record"),
    ],
)
def test_exits_2_with_the_cause(capsys, command, expected):
    assert expected in error_of(capsys, command)


def test_a_gpu_share_needs_a_gpu_except_in_a_dry_run(capsys):
    if local_hardware().gpus:
        pytest.skip("this machine has a GPU")
    assert "needs a GPU" in error_of(capsys, "sweep digits cs --gpus-per-trial 0.25")
    assert main(["sweep", "digits", "cs", "--gpus-per-trial", "0.25", "--dry-run"]) == 0


@pytest.mark.end_to_end
def test_bad_files_stop_a_sweep_before_ray(capsys, tmp_path):
    (write_voc(tmp_path) / "JPEGImages/2009_000004.jpg").write_text("not an image")
    (tmp_path / "file").write_text("not weights")
    assert "2009_000004.jpg" in error_of(capsys, "sweep voc an --data . --preset tiny")
    assert "cannot read weights" in error_of(capsys, "sweep digits an --set weights=file")
    assert "is not a folder" in error_of(capsys, "sweep digits an --workspace file/inside")


@pytest.mark.end_to_end
def test_an_absent_tracking_server_is_named_without_its_password(capsys):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        uri = f"http://me:secret@127.0.0.1:{unserved.getsockname()[1]}"
        message = error_of(capsys, f"sweep digits an --tracking-uri {uri}")
    assert "cannot use --tracking-uri" in message and "secret" not in message


def test_a_workspace_from_a_later_release_is_left_alone(capsys, tmp_path):
    (tmp_path / "workspace.json").write_text('{"version": 99}')
    assert "Upgrade tuner" in error_of(capsys, "sweep digits an --workspace .")
    assert [path.name for path in tmp_path.iterdir()] == ["workspace.json"]
