"""The named points, display names and metric of a study file, up to the sweeps that they make."""

from pathlib import Path

import pytest

from search_spaces.errors import UserError
from tuner._requests import Request, StudyRequest
from tuner._studies.file import NamedPoint, read_study_file
from tuner._studies.points import build_study
from tuner._sweeps.builder import open_builder

ROOT = Path(__file__).parents[3]
BASE = "base: {method: cs, subsample: 0.1}\n"
SHAPES = {
    "a mapping": "\n  all: {}\n  no term: {lambda: 0}\n  AN: {method: an}",
    "a mapping in blocks": "\n  all:\n  no term:\n    lambda: 0\n  AN:\n    method: an",
    "null": " {all: null, no term: {lambda: 0}, AN: {method: an}}",
    "a list": "\n- name: all\n- {name: no term, lambda: 0}\n- method: an\n  name: AN",
    "nested settings": " [{name: all}, {name: no term, set: {lambda: 0}},"
    " {name: AN, settings: {method: an}}]",
    "a list of pairs": "\n  - all\n  - no term: {lambda: 0}\n  - AN:\n      method: an",
}


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "mine.yaml").write_text(text)
        return tmp_path / "mine.yaml"

    return write


@pytest.fixture(scope="module")
def points_of(tmp_path_factory):
    flags = Request("sweep", "", "", workspace=tmp_path_factory.mktemp("points") / "workspace")
    with open_builder(flags, dry_run=True) as builder:

        def points_of(file, metric=None, **given):
            request = StudyRequest(
                str(file), ("digits",), {}, (), None, Request("sweep", "", "", **given), metric
            )
            return build_study(request, builder).points

        yield points_of


def summary(points):
    return [(p.row.name, p.arm.method, p.arm.factors, bool(p.base)) for p in points]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_points(write, shape):
    assert read_study_file(write(f"{BASE}points:{SHAPES[shape]}")).points == (
        NamedPoint("all"),
        NamedPoint("no term", {"lambda": 0}),
        NamedPoint("AN", {"method": "an"}),
    )


def test_a_point_may_build_on_others_with_yamls_merge_key(write):
    text = """points:
      - &a {name: A, lambda: 0, lr: 1}
      - &b {<<: *a, name: B, lr: 2}
      - {name: C, <<: [*b, *a, {epochs: 3}]}"""
    assert read_study_file(write(BASE + text)).points == (
        NamedPoint("A", {"lambda": 0, "lr": 1}),
        NamedPoint("B", {"lambda": 0, "lr": 2}),
        NamedPoint("C", {"lambda": 0, "lr": 2, "epochs": 3}),
    )


@pytest.mark.parametrize(
    "text",
    [
        "order: [an, lambda]\nnames: {lr: rate, cs: CS $1$, an: }",
        "names:\n  methods: {an: an, cs: CS $1$}\n  settings: {lambda: λ, lr: rate}",
        "order: {methods: [an], settings: lambda}\nnames: {cs: CS $1$, lr: rate}",
    ],
)
def test_names_come_in_their_order(write, text):
    file = read_study_file(write(f"{BASE}factors: {{lr: [1]}}\n{text}"))
    assert list(file.method_names.items()) == [("an", "an"), ("cs", "CS $1$")]
    assert list(file.setting_names.items()) == [("lambda", "λ"), ("lr", "rate")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("points:\n  A: {lr: 1}\n  A: {lr: 2}", "line 4: A is also on line 3"),
        ("points:\n- {name: A}\n- {name: A}", "line 4: A is also on line 3"),
        ("points:\n- {lr: 1}", "line 3: this point has no name"),
        ("points:\n  A: {lamda: 0}", "line 3: unknown setting 'lamda'. Did you mean 'lambda'?"),
        ("points:\n  A: {method: an, lambda: 0}", "line 3: lambda belongs to"),
        ("points:\n  A: {method: [an, em]}", "line 3: a point takes one method"),
        ("points:\n  A: lambda=0", "line 3: the point A must hold `key: value` lines"),
        ("points:\n  A: {metric: auc}", "line 3: metric is not a setting"),
        ("points: {A: {lr: 1}}\nfactors: {lr: [2]}", "line 2: lr is a factor"),
        ("points:\n  A: &a {<<: *a}", "line 3: the point A cannot include itself"),
        ("points: []", "no factors to vary, and no points"),
        ("points: [A]\nnames: {cs_dc: X}", "line 3: unknown method or setting 'cs_dc'. Did you"),
        ("points: [A]\norder: {methods: [lr]}", "line 3: unknown method 'lr'"),
        ("points: [A]\nmetric: f1", "line 3: unknown metric 'f1'"),
    ],
)
def test_an_error_names_the_mistake_and_its_line(write, text, message):
    with pytest.raises(UserError) as caught:
        read_study_file(write(BASE + text))
    assert message in str(caught.value)


def test_a_point_holds_the_bases_winner_unless_it_needs_a_search(write, points_of):
    text = """points:
      no term: {lambda: 0}
      tuned: {lr: 0.1, tune: yes}
      grid: {lambda: [1, 2]}
      AN: {method: an}
      all: {method: cs, subsample: 0.1}"""
    points = points_of(write(BASE + text), grid={"cs.lambda": [0.1, 0.2]})
    assert summary(points) == [
        ("all", "cs", {}, False),
        ("no term", "cs", {"lambda": 0}, True),
        ("tuned", "cs", {"lr": 0.1}, False),
        ("grid", "cs", {"lambda": "1,2"}, False),
        ("AN", "an", {"method": "an"}, False),
    ]
    assert [point.row.position for point in points] == [4, 0, 1, 2, 3]
    grids = [point.sweep.search.grids for point in points if point.sweep]
    assert grids == [{"lambda": (0.1, 0.2)}] * 2 + [{"lambda": (1, 2)}, {}]
    assert points[1].request.settings["lambda"] == 0


def test_each_point_runs_at_each_value_of_a_factor(write, points_of):
    text = "points: {no term: {lambda: 0}, AN: {method: an}}\nfactors: {positives: [2]}"
    points = points_of(write(BASE + text))
    assert summary(points) == [
        ("", "cs", {}, False),
        ("", "cs", {"positives": 2}, True),
        ("no term", "cs", {"positives": 2, "lambda": 0}, True),
        ("AN", "an", {"method": "an"}, False),
        ("AN", "an", {"positives": 2, "method": "an"}, True),
    ]
    assert (points[2].base, points[4].base) == (points[0].sweep, points[3].sweep)


def test_a_point_that_cannot_run_is_named(write, points_of):
    with pytest.raises(UserError, match="point 'short': cs_cd needs an epoch after"):
        points_of(write(BASE + "points: {short: {method: cs_cd, epochs: 1}}"))


@pytest.mark.parametrize(("flag", "expected"), [(None, "auc"), ("map", "map"), ("of1", "of1")])
def test_the_flag_prevails_over_the_files_metric(write, points_of, flag, expected):
    (point,) = points_of(write("points: {AN: {method: an}}\nmetric: AUC"), flag)
    assert point.sweep.search.metric == expected


def test_the_ablation_example_is_the_manuals():
    example = ROOT / "examples/label_counts.yaml"
    assert example.read_text() in (ROOT / "docs/studies.md").read_text()
    assert len(read_study_file(example).points) == 6
