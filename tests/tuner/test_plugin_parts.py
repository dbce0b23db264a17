"""A plug-in's head, backbone, augmentation and optimizer, and losses that build on others."""

import json
from pathlib import Path

import pytest
import torch

from tests.support import QUICK, TINY_PROBE, setups_of, sweep_of, train_here, trial_of
from trainables.training.loop import Pack
from trainables.training.state import member_state, restore_member
from tuner import UserError
from tuner._tracking.sweep_json import sweep_json
from tuner.plugin import check

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {**QUICK, "subsample": 0.05, "epochs": 3}
PROBE = {"preset": "probe", "settings": TINY_PROBE | SMALL}
IMPORTS = """\
import functools, random, time
import numpy as np
import torch
from torch import nn
from tuner.plugin import Loss, Setting, built_in, known_loss, method
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture
def plugin(tmp_path):
    def write(code, declaration=None):
        if declaration is not None:
            code += f'\nMINE = method("mine", built_in("an"), {declaration})'
        (tmp_path / "mine.py").write_text(IMPORTS + code)
        return {"plugins": [str(tmp_path / "mine.py")]}

    return write


@pytest.fixture
def example(tmp_path):
    def write(name, old="", new=""):
        text = (EXAMPLES / f"{name}.py").read_text()
        assert old in text
        (tmp_path / f"{name}.py").write_text(text.replace(old, new, 1))
        return {"plugins": [str(tmp_path / f"{name}.py")]}

    return write


def trained(workspace, method, settings, **request):
    setup, phase = setups_of(workspace, method, settings=SMALL | settings, **request)[-1]
    pack = Pack(setup, [phase.parameters], torch.device("cpu"))
    for epoch in phase.epochs[:2]:
        pack.train_epoch(epoch)
    return pack


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    ("file", "method", "rules"),
    [
        ("focal", "focal", 6),
        ("blend", "blend", 6),
        ("two_views", "two_views", 4),
        ("mlp_head", "mlp", 5),
        ("small_backbone", "small_net", 6),
        ("shift_and_sgd", "shift", 4),
    ],
)
def test_each_example_keeps_the_contract(file, method, rules):
    assert len(check(method, EXAMPLES / f"{file}.py")) == rules


@pytest.mark.end_to_end
def test_the_contract_names_each_broken_rule(plugin):
    request = plugin("""
class Naive(Loss):
    def compute(self, logits, batch):
        noise = 1 + torch.rand(logits.shape)
        return -(noise * logits.sigmoid().log() * batch.positive).mean(dim=(1, 2))
MINE = method("mine", Naive)""")
    with pytest.raises(UserError) as error:
        check("mine", request["plugins"][0])
    broken = [line.split()[1:5] for line in str(error.value).splitlines()[1:]]
    assert list(map(" ".join, broken)) == [
        "the loss is finite",
        "the loss follows the",
        "a trial in a",
    ]


BUILT_IN_PARTS = {
    "backbone": (
        "from trainables.models.networks import tiny_network\n"
        "def unflipped():\n    network = tiny_network()\n    network.flips = False\n"
        "    return network",
        "backbone=unflipped",
        {},
    ),
    "augmentation": (
        "from trainables.training.augmentation import strong_augmentation",
        "augmentation=strong_augmentation",
        {"augmentation": "strong"},
    ),
    "optimizer": ("from trainables.training.optimizer import AdamW", "optimizer=AdamW", {}),
    "torch's optimizer": ("", "optimizer=functools.partial(torch.optim.Adam, fused=True)", {}),
    "torch's head": ("", "head=nn.Linear", {}),
}


@pytest.mark.parametrize("kind", BUILT_IN_PARTS)
def test_a_built_in_part_trains_the_same_as_a_plugins_part(kind, plugin, workspace):
    code, declaration, settings = BUILT_IN_PARTS[kind]
    own = trained(workspace, "mine", {}, **plugin(code, declaration))
    assert (own.logits("val") == trained(workspace, "an", settings).logits("val")).all()


BATCH_NORMS = {
    "head": """
def head(features, classes):
    return nn.Sequential(nn.BatchNorm1d(features), nn.Linear(features, classes))
MINE = method("mine", built_in("an"), head=head)""",
    "loss": """
class Mine(built_in("an")):
    reads_features = True
    def __init__(self, context):
        super().__init__(context)
        self.norm = nn.BatchNorm1d(context.feature_width)
    def compute(self, logits, batch):
        return super().compute(logits, batch) + self.norm(batch.features).square().mean()
MINE = method("mine", Mine)""",
}


@pytest.mark.parametrize("place", BATCH_NORMS)
def test_batch_norm_trains_when_one_image_is_left_over(place, plugin, workspace):
    settings = PROBE["settings"] | {"batch_size": 13}
    pack = trained(workspace, "mine", settings, preset="probe", **plugin(BATCH_NORMS[place]))
    assert len(pack.supervision.train) % 13 == 1 and pack.logits("val").std(axis=1).min() > 0


def test_a_method_with_its_own_parts_is_recorded_for_the_column_of_the_others(plugin, workspace):
    code = """
class Regions(nn.Linear):
    reads_tokens = True
    def forward(self, tokens):
        return super().forward(tokens).amax(dim=(1, 2))
def network():
    return nn.Conv2d(3, 4, 8, stride=8)"""
    records = {}
    for name in ("an", "mine"):
        request = plugin(code, "head=Regions, backbone=network")
        with sweep_of(workspace, name, settings=SMALL, **request) as sweep:
            records[name] = sweep_json(sweep.request, sweep.search, sweep.first_trial)
    assert records["mine"]["changed"] == records["an"]["changed"]
    assert records["mine"]["own"] == {"backbone": "plugin:network"}


def test_the_ml_decoder_trains_the_same_as_a_plugins_head(plugin, workspace):
    code = """
from trainables.models.backbones import Decoder
from trainables.models.ml_decoder import MlDecoder
class Head(MlDecoder):
    def __init__(self, features, classes):
        super().__init__(features, classes, Decoder(64, 64, 2))"""
    own = trained(workspace, "mine", {"lr": 1e-3}, **plugin(code, "head=Head"))
    built_in = trained(workspace, "an", {"backbone": "tiny_mldecoder"})
    torch.testing.assert_close(member_state(own, 0), member_state(built_in, 0))


@pytest.mark.parametrize("name", ["ll_cp", "cs_cd", "role"])
def test_a_subclass_inherits_the_search_and_the_numbers(name, plugin, workspace):
    request = plugin(f'class Mine(built_in("{name}")): pass\nMINE = method("mine", Mine)')
    with sweep_of(workspace, "mine", **request) as own, sweep_of(workspace, name) as built_in:
        assert own.search.stages == built_in.search.stages
    packs = trained(workspace, "mine", {}, **request), trained(workspace, name, {})
    assert (packs[0].logits("val") == packs[1].logits("val")).all()


def test_a_wrapped_loss_keeps_its_state(plugin, workspace):
    request = plugin("""
class Mine(Loss):
    parameters, knows = built_in("ll_cp").parameters, built_in("ll_cp").knows
    def __init__(self, context):
        super().__init__(context)
        self.inner = built_in("ll_cp")(context)
    def before_epoch(self, predictions):
        self.inner.before_epoch(predictions)
    def compute(self, logits, batch):
        return self.inner(logits, batch)
MINE = method("mine", Mine, [{"delta": [20]}])""")
    own, built_in = (
        trained(workspace, "mine", {}, **request),
        trained(workspace, "ll_cp", {"delta": 20}),
    )
    ((setup, phase),) = setups_of(workspace, "mine", settings=SMALL, **request)
    resumed = Pack(setup, [phase.parameters], torch.device("cpu"), restoring=True)
    restore_member(resumed, 0, member_state(own, 0))
    assert resumed.train_epoch(3) == built_in.train_epoch(3)


def test_a_built_in_loss_without_parts_keeps_its_keys(plugin, workspace):
    assert trial_of(workspace, "mine", **plugin("", "")).keys == trial_of(workspace, "an").keys


def test_a_loss_reads_the_features_that_the_head_reads(plugin, workspace):
    request = plugin("""
class Mine(built_in("an")):
    reads_features = True
    def before_epoch(self, predictions):
        self.mean = torch.cat([batch.features for _, batch in predictions()]).mean(dim=0)
    def compute(self, logits, batch):
        return super().compute(logits, batch) + (batch.features - self.mean).square().mean()
MINE = method("mine", Mine)""")
    frozen = trained(workspace, "mine", TINY_PROBE | SMALL, preset="probe", **request)
    logits, batch = next(frozen.train_predictions(1))
    torch.testing.assert_close(
        logits[0], batch.features @ frozen.model.weight[0].T + frozen.model.bias
    )
    # The term on features has no gradient to the head, so any change comes through the backbone.
    own, plain = trained(workspace, "mine", {}, **request), trained(workspace, "an", {})
    assert abs(own.logits("val") - plain.logits("val")).max() > 1e-3


@pytest.mark.end_to_end
def test_bools_and_choices_are_searched_and_never_share_a_pack(example, workspace, tmp_path):
    request = {**example("blend"), "preset": "probe", "seeds": 1}
    settings = {**PROBE["settings"], "share": 0.9}
    grid = {"late": ["false", True]}
    plan, _ = train_here(workspace, "blend", settings=settings, grid=grid, **request)
    assert json.dumps(plan.stages[0].candidates) == '[{"late": false}, {"late": true}]'
    losses = {outcome.curve[0].loss for stage in plan.stages for outcome in stage.outcomes}
    assert len(losses) >= 2
    for outcome in plan.stages[1].outcomes + plan.stages[0].outcomes[1:]:
        own = {name: outcome.trial.settings[name] for name in ("late", "other")}
        alone = trained(workspace, "blend", settings | own | {"epochs": 1}, **request)
        assert alone.train_epoch(2)[0] == pytest.approx(outcome.curve[1].loss, rel=1e-4)
    with pytest.raises(UserError, match="late must be true or false, not 'perhaps'"):
        trial_of(workspace, "blend", settings={"late": "perhaps"}, **example("blend"))


@pytest.mark.parametrize(
    ("file", "method", "grid", "code"),
    [
        ("focal", "focal", ("0.3, 1]", "0.3, 1, 3]"), ("(1 - logits", "(2 - logits")),
        ("mlp_head", "mlp", ("[128, 512]", "[128, 256]"), ("Dropout(0.1)", "Dropout(0.2)")),
        ("small_backbone", "small_net", ("[16, 32]", "[16]"), ("nn.GELU", "nn.ReLU")),
        ("shift_and_sgd", "shift", ("0.3, 1]", "0.3]"), ("dims=(1, 2)", "dims=(2, 1)")),
        ("shift_and_sgd", "shift", ("an, on", "an on"), ("optim.SGD", "optim.RMSprop")),
    ],
)
def test_code_is_in_the_key_and_a_grid_is_not(file, method, grid, code, example, workspace):
    def keys(*edit):
        return trial_of(workspace, method, **example(file, *edit)).keys

    assert keys() == keys(*grid) != keys(*code)


@pytest.mark.parametrize(("factor", "is_reused"), [("1", True), ("len(WEIGHTS)", False)])
def test_a_constant_counts_as_a_grid_only_if_nothing_else_reads_it(
    factor, is_reused, plugin, workspace
):
    def keys(weights):
        request = plugin(f"""
WEIGHTS = {weights}
STAGES = [{{"weight": WEIGHTS}}]
class Mine(Loss):
    parameters = (Setting("weight", float),)
    def compute(self, logits, batch):
        return {factor} * known_loss(logits, batch).mean(dim=(1, 2))
MINE = method("mine", Mine, STAGES)""")
        return trial_of(workspace, "mine", **request).keys

    assert (keys("[1, 2]") == keys("np.linspace(1, 3, 3).tolist()")) == is_reused


def test_a_backbones_cache_follows_its_code_settings_and_weights_only(plugin, workspace, tmp_path):
    def cache(width=4, kernel=3, factor=1, loaded=0.0):
        torch.save(torch.full((width,), loaded), tmp_path / "bias.pt")
        request = plugin(f"""
def network(width):
    layer = nn.Conv2d(3, width, {kernel}, stride=8)
    layer.bias.data = torch.load({str(tmp_path / "bias.pt")!r})
    return layer
class Mine(Loss):
    def compute(self, logits, batch):
        return {factor} * known_loss(logits, batch).mean(dim=(1, 2))
MINE = method("mine", Mine, backbone=network, settings=[Setting("width", int, default=4)])""")
        settings = {**SMALL, "resolution": 32, "width": width}
        trial = trial_of(workspace, "mine", preset="probe", settings=settings, **request)
        return trial.spec.inputs().stores["train"]

    assert cache() == cache(factor=2)
    assert len({cache(), cache(width=5), cache(kernel=5), cache(loaded=1.0)}) == 4


@pytest.mark.end_to_end
def test_a_warm_up_has_the_parts_and_a_replay_repeats_them(plugin, tmp_path):
    request = plugin("""
class Scaled(torch.optim.Optimizer):
    def __init__(self, groups, lr, growth):
        super().__init__(groups, {"lr": lr, "scale": 1.0})
        self.growth = growth
    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            group["scale"] *= self.growth
            for p in group["params"]:
                past = self.state[p].setdefault("past", [])
                past[:] = [*past[-1:], p.grad.clone()]
                p -= group["lr"] * group["scale"] * sum(past)
def noise():
    return lambda image: image // random.randint(1, 2) // np.random.randint(1, 3)
def tied(features, classes):
    layer = nn.Linear(features, features)
    return nn.Sequential(layer, nn.BatchNorm1d(features), layer, nn.Linear(features, classes))
MINE = method("mine", built_in("cs_cd"), [{"growth": [1, 1.1]}], optimizer=Scaled, head=tied,
    augmentation=noise, settings=[Setting("growth", float)])""")
    fixed = {"lambda": 0.2, "a": 1, "eta": 0.3, "phi": 0.4, "gamma": 1e-4, "warmup_epochs": 1}
    settings = {**SMALL, **fixed, "schedule": "one-cycle"}
    plan, _ = train_here(tmp_path / "w", "mine", settings=settings, seeds=1, **request)
    first, second = plan.stages[0].outcomes
    assert first.trial.method.name == "cs" and first.curve[0].loss != second.curve[0].loss
    assert len(check("mine", request["plugins"][0], settings={"growth": 1.1})) == 4


HEAD = "class Head(nn.Linear):\n    steps = 0\n    def forward(self, features):\n        {}"
MISTAKES = {
    r"line 9: NameError": (HEAD.format("return y"), "head=Head"),
    r"must give float32 \[3, 10\], but it gave float32 \[3, 64\]": (
        HEAD.format("return features"),
        "head=Head",
    ),
    "line 8: noise is random.*buffer": (
        "def head(features, classes):\n    layer = nn.Linear(features, classes)\n"
        "    layer.noise = torch.rand(1)\n"
        "    layer.register_forward_hook(lambda layer, _, logits: logits + layer.noise)\n"
        "    return layer",
        "head=head",
    ),
    "line 9: steps is random or changes.*buffer": (
        HEAD.format("self.steps += 1; return super().forward(features) * (self.steps < 999)"),
        "head=Head",
    ),
    "line 9: the head reads .*weight.txt": (
        HEAD.format("open(__file__.replace('mine.py', 'weight.txt'))"),
        "head=Head",
    ),
    "a class or a function that builds one": ("", "head=nn.Linear(64, 10)"),
    r"built as Conv2d\(\), which fails": ("", "backbone=nn.Conv2d"),
    r"must give a feature map.*gave \[1, 3, 1024\]": ("", "backbone=lambda: nn.Flatten(2)"),
    "must give an image like the one it takes": ("", "augmentation=lambda: lambda x: x / 255"),
    "does not repeat a step": ("", "augmentation=lambda: lambda x: x + time.time_ns() % 251"),
    "closure": ("", "optimizer=lambda groups: torch.optim.LBFGS(groups)"),
    "has an argument depth": ("", "head=nn.Linear, settings=[Setting('depth', int, default=1)]"),
    "already uses the name 'head'": ("", "head=nn.Linear, settings=[Setting('head', int)]"),
    "or a str with `choices`": ("", "head=nn.Linear, settings=[Setting('bias', str)]"),
    "bias needs a grid": ("", "head=nn.Linear, settings=[Setting('bias', bool)]"),
    "Set `reads_features = True` in Mine": (
        "class Mine(built_in('an')):\n    def compute(self, logits, batch):\n"
        "        return batch.features.sum()\nMINE = method('mine', Mine)",
        None,
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_before_training(message, plugin, workspace, tmp_path):
    (tmp_path / "weight.txt").write_text("1")
    with pytest.raises(UserError, match=message):
        trial_of(workspace, "mine", **plugin(*MISTAKES[message]))


@pytest.mark.parametrize(
    ("file", "method", "options", "message"),
    [
        ("shift_and_sgd", "shift", PROBE, "under probe.*it augments the images"),
        ("two_views", "two_views", PROBE, "under probe.*two augmented views"),
        ("small_backbone", "small_net", {"grid": {"backbone": ["vit"]}}, "has its own backbone"),
        ("mlp_head", "mlp", {"settings": {"head": "patch"}}, "has its own head"),
        ("mlp_head", "mlp", {"settings": {"head_init": "text"}}, "needs the built-in head"),
        ("mlp_head", "mlp", {"settings": {"backbone": "tiny_mldecoder"}}, "each have a head"),
    ],
)
def test_a_part_that_cannot_run_is_refused(file, method, options, message, example, workspace):
    with pytest.raises(UserError, match=message):
        trial_of(workspace, method, **example(file), **options)
