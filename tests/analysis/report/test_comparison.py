import pytest

from analysis.document import Plot, Table
from analysis.records import SplitRecord
from tests.analysis.fixed_records import build_report, sweep, table_of


def test_a_table_says_which_rows_read_class_names():
    sweeps = sweep("em", [60, 61, 62]), sweep("vlpl", [63, 64, 65], knows=("class_names",))
    assert "read the class names for: vlpl." in table_of("table1", *sweeps).note


PUBLISHED_SPLITS = {
    name: SplitRecord([0, images], False)
    for name, images in (("train", 65665), ("val", 16416), ("test", 40137))
}


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"preset": "paper", "splits": PUBLISHED_SPLITS}, "comparable"),
        ({"preset": "paper"}, "not comparable"),
        ({"splits": PUBLISHED_SPLITS}, "not comparable"),
        (
            {"preset": "paper", "splits": PUBLISHED_SPLITS, "changed": {"epochs": 2}},
            "not comparable",
        ),
    ],
)
def test_published_numbers_are_comparable_only_on_the_papers_data_and_recipe(changes, status):
    table = table_of("table1", sweep("an", [55, 56, 57], **changes))
    assert table.header[-1] == f"coco published ({status})"
    assert [cell.text for cell in table.rows[0]] == ["an", "56.00 ± 1.00", "64.33 ± 0.10"]


@pytest.mark.parametrize(
    ("dataset", "method", "expected"),
    [
        ("coco", "cs", {"Table 1", "Table 3", "Table 4", "Figure 2"}),
        ("coco", "wan", {"Table 3", "Figure 2"}),
        ("digits", "cs", set()),
    ],
)
def test_a_caption_names_the_paper_only_for_its_datasets_and_methods(dataset, method, expected):
    searched = sweep(method, [60, 61, 62], dataset=dataset, best={"lambda": "0.1"})
    document, _ = build_report(loose=[searched])
    named = {each.counterpart for each in document.walk() if isinstance(each, Table | Plot)} - {""}
    assert named == {f"{number} of the cardinality paper" for number in expected}
