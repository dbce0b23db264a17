from analysis.document import Plot
from analysis.report.assembly import assemble
from analysis.report.provenance import ReportInput
from tests.analysis.fixed_records import (
    FakeReader,
    arm,
    build_report,
    stage,
    study_of,
    sweep,
    tables_in,
)


def test_an_arm_is_compared_with_its_methods_base_and_the_caption_names_shared_settings():
    short = sweep("cs", [50, 51], name="short", changed={"epochs": 2, "lr": 0.1})
    arms = [
        arm("mine", short, method="cs", epochs=2),
        arm("mine", sweep("cs", [61, 62], changed={"lr": 0.1})),
        arm("mine", sweep("an", [55, 56], changed={"lr": 0.1}), method="an"),
    ]
    table = tables_in(build_report([study_of(*arms)])[0])[0]
    assert "on coco (probe, lr=0.1)," in table.caption
    assert [row[-1].number for row in table.rows] == [-11, None, None]


def test_the_thresholds_follow_a_searched_number_of_positives():
    record = sweep("cs", [60], stage({"positives": [1, 2]}, [50, 60]), settings={})
    blocks = build_report([study_of(arm("outputs", record))])[0].walk()
    chart = next(block for block in blocks if isinstance(block, Plot)).draw.args[0]
    assert [value for _, value in chart.vertical_lines] == [0, (4 - 2) / (5 - 2)]


def test_of_very_many_sweeps_all_are_audited_and_the_latest_are_drawn():
    edge = stage({"lambda": [0.1, 0.2]}, [50, 60])
    sweeps = [sweep("cs", [60], edge, name=f"s{n}", started=n) for n in range(60)]
    subject = ReportInput("", "", {}, [], sweeps, named=False)
    document, findings = assemble(subject, FakeReader())
    drawn = [b.name for b in document.walk() if isinstance(b, Plot) and b.name.endswith("curves")]
    assert sorted(drawn) == [f"coco-cs-s{n}-curves" for n in range(50, 60)]
    assert sum(finding.kind == "edge" for finding in findings) == 60
