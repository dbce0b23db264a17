"""Every value of a grid is checked before any training, and so is the grid's size."""

import pytest

from search_spaces.errors import UserError
from tests.support import QUICK, TINY_PROBE, sweep_of, train_here
from tuner._cli.main import main
from tuner._execution.scheduled_sweep import WorkDone
from tuner._sweeps.builder import SweepBuilder
from tuner._sweeps.result import sweep_result


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)


def error_of(capsys, command):
    assert main([*command.split(), "--dry-run"]) == 2
    return capsys.readouterr().err


def numbers(count):
    return ",".join(str(number / 1000) for number in range(1, count + 1))


@pytest.mark.parametrize("search", ["staged", "optuna"])
@pytest.mark.parametrize(
    ("method", "grid", "expected"),
    [
        ("ipa_asl", {"labels": ["ipa", "random"]}, "labels=random, .*needs fully labelled"),
        ("cs_ic", {"count_sample": [800, 20, 800]}, "count_sample=20.*`cs_cd` estimates"),
        ("cs", {"k_mean": [1.5, 2, 3], "k_max": [2, 4, 5]}, "k_mean=3 k_max=2, .*exceeds k_max"),
        ("cs_cd", {"epochs": [4, 8, 9], "warmup_epochs": [1, 2, 4]}, "epochs=4 warmup_epochs=4, "),
        ("an", {"subsample": [0.2, 0.5, 0.001]}, "subsample=0.001, .*Raise subsample"),
        ("an", {"bought": [50, 900], "subsample": [1, 0.5]}, "bought=900 subsample=0.5, "),
        ("an", {"weights": ["random", "absent.pt"]}, "weights=absent.pt, "),
        ("an", {"head_init": ["prior", "text"]}, "head_init=text, .*cannot read class names"),
    ],
)
def test_a_bad_value_or_pair_of_values_is_named(workspace, search, method, grid, expected):
    request = {"settings": {}, "grid": grid, "search": search}
    with pytest.raises(UserError, match=expected), sweep_of(workspace, method, **request):
        pass


def test_a_cause_outside_the_grid_is_not_blamed_on_it(capsys):
    error = error_of(capsys, "sweep digits ipa_asl --set labels=random --grid batch_size=8,16")
    assert error.startswith("tuner: ipa_asl needs fully labelled")


def test_a_value_that_fails_only_on_a_later_seed_is_refused(workspace):
    # The one image that the first seed counts has three labels or more. Later seeds draw others.
    settings = {"count_sample": 1, "k_mean": 2.5}
    with sweep_of(workspace, "cs", settings=settings, seeds=1):
        pass
    with (
        pytest.raises(UserError, match="exceeds k_max"),
        sweep_of(workspace, "cs", settings=settings, seeds=20),
    ):
        pass


@pytest.mark.parametrize("tune", ["true", "false"])
def test_a_studys_factor_is_checked_against_every_possible_winner(capsys, tmp_path, tune):
    study = f"base: {{method: cs, k_mean: [1.5, 2, 3]}}\nfactors: {{k_max: [4, 2]}}\ntune: {tune}"
    (tmp_path / "study.yaml").write_text(study)
    assert "reaches k_mean=3, which cannot run" in error_of(capsys, "study study.yaml digits")


def test_a_held_warm_up_fits_whichever_length_wins(tmp_path):
    study = "base: {method: em_apl, epochs: [10, 2]}\nfactors: {batch_size: [8]}\nseeds: 1"
    (tmp_path / "study.yaml").write_text(study)
    assert main(["study", "study.yaml", "digits", "--dry-run"]) == 0


def test_a_built_in_study_refuses_a_bad_value_for_a_named_method(capsys):
    command = "study comparison digits --methods ipa_asl --grid labels=ipa,random"
    assert "reaches labels=random" in error_of(capsys, command)


def test_a_grid_of_a_setting_that_is_not_read_still_has_a_result(workspace):
    request = {"preset": "probe", "settings": TINY_PROBE, "grid": {"tiles": [1, 2]}, "seeds": 1}
    plan, _ = train_here(workspace, "an", **request)
    with sweep_of(workspace, "an", **request) as sweep:
        assert sweep_result(sweep, plan, WorkDone()).best == {}


@pytest.mark.parametrize(
    "command",
    [
        "sweep digits cs_cd",
        "sweep digits cs_cd --search optuna",
        "study comparison digits --methods cs_cd",
    ],
)
def test_a_million_configurations_are_refused_unplanned(capsys, monkeypatch, command):
    def resolver(builder, request, frozen):
        assert request.method != "cs_cd"
        return original(builder, request, frozen)

    original = SweepBuilder._resolver
    monkeypatch.setattr(SweepBuilder, "_resolver", resolver)
    error = error_of(capsys, f"{command} --grid eta={numbers(1000)} --grid phi={numbers(1000)}")
    assert "1,000,015 configurations (1,000 of eta × 1,000 of phi)" in error
    assert "limit is 10,000" in error


def test_the_limit_itself_is_allowed_and_optuna_may_sample_from_more(workspace):
    hundred, thousand = numbers(100).split(","), numbers(1000).split(",")
    with sweep_of(workspace, "an", grid={"lr": hundred, "weight_decay": hundred}) as sweep:
        assert len(sweep.search.stages[0].candidates()) == 10_000
    request = {"grid": {"eta": thousand, "phi": thousand}, "search": "optuna", "trials": 4}
    with sweep_of(workspace, settings=QUICK, **request) as sweep:
        assert len(sweep.planner.first_outcomes()) == 4


def test_optuna_cannot_reach_more_settings_than_can_be_checked(capsys):
    sizes = ",".join(map(str, range(17, 217)))
    grids = f"--grid batch_size={sizes} --grid resolution={sizes}"
    error = error_of(capsys, f"sweep digits an --search optuna --trials 4 {grids}")
    assert "40,000 combinations of settings" in error


def test_a_study_has_a_limit_over_all_of_its_sweeps(capsys, tmp_path):
    base = f"{{method: an, lr: [{numbers(100)}], weight_decay: [{numbers(100)}]}}"
    study = f"base: {base}\nfactors: {{batch_size: {list(range(1, 101))}}}\ntune: true"
    (tmp_path / "study.yaml").write_text(study)
    assert "more than 200,000 configurations" in error_of(capsys, "study study.yaml digits")
