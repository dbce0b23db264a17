"""The sentences that open a report, and its key to the methods."""

import pytest

from analysis.document import Glossary
from analysis.records import PLUGIN, ArmRecord, StudyRecord
from analysis.report.method_descriptions import BUILT_IN
from search_spaces.metrics import LABELS
from tests.analysis.fixed_records import ablation_arm, arm, build_report, stage, study_of, sweep
from trainables.methods.catalogue import METHODS


def summary_of(*sweeps, studies=(), **options):
    document, _ = build_report(studies, sweeps, **options)
    assert document.blocks[0].title == "Summary"
    return "\n".join(document.blocks[0].blocks)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([62, 62.1, 62.2], "It leads “an” by 8.00 points, which is beyond the noise of both"),
        ([62, 52, 57.3], "by 3.00 points, which is within the noise of the seeds, so it is not"),
        ([54.01, 54.11, 54.21], "by 0.01 points, which is within the noise of the test images"),
        ([62], "by 8.00 points, but one seed cannot tell"),
    ],
)
def test_it_says_what_won_by_how_much_and_whether_that_is_noise(scores, expected):
    text = summary_of(sweep("an", [54, 54.1, 54.2]), sweep("wan", scores))
    assert text.startswith("On coco (probe), “wan” has the highest test mAP: ") and expected in text


def test_equal_scores_are_a_tie():
    assert "It ties with “wan”." in summary_of(sweep("an", [54, 55]), sweep("wan", [54, 55]))


def test_no_tie_is_called_a_lead():
    text = summary_of(*(sweep(method, [54, 55]) for method in ("an", "wan", "em")))
    assert "It ties with “" in text and "” and “" in text and "lead" not in text
    text = summary_of(sweep("cs", [60, 61, 62], stage({"lambda": [0.1, 0.2]}, [59.996, 60])))
    assert "that ties with the runner-up in validation mAP." in text and "lead" not in text


def test_one_draw_of_the_labels_is_explained():
    text = summary_of(sweep("an", [54, 55], label_seed=0))
    assert "if other labels were observed. To include that, train with --set label_seed" in text


def test_all_labels_do_not_win_and_extra_knowledge_is_named():
    sweeps = sweep("full", [70] * 3), sweep("an", [54] * 3), sweep("cs", [60] * 3, knows=["k_mean"])
    text = summary_of(*sweeps)
    assert "“cs” has the highest test mAP of the methods with partial labels: 60.00 ± 0.00" in text
    assert "“an”, it knew the mean label count. With all labels, “full” reaches 70.00." in text


def test_a_single_sweep_names_its_winning_configuration():
    text = summary_of(sweep("cs", [60, 61, 62], stage({"lambda": [0.1, 0.2]}, [59.9, 60])))
    assert "reaches a test mAP of 61.00 ± 1.00 over 3 seeds" in text
    assert "The best of its 2 configurations has lambda=0.2" in text
    assert "0.10 points of validation mAP, which is within the standard deviation" in text


def test_a_study_compares_its_best_point_with_the_base_and_the_lowest():
    arms = [
        arm("mine", sweep("cs", [60, 61, 62])),
        ablation_arm("mine", "cs", [60.5, 61, 63], lr=0.1),
        ablation_arm("mine", "cs", [50, 51, 52], lr=1.0),
    ]
    text = summary_of(studies=[study_of(*arms)])
    assert "In the study mine on coco (probe), “cs lr=0.1” has the highest test mAP" in text
    assert "leads the base of “cs” by 0.50 points, which is within the noise of the seeds" in text
    assert "leads the lowest, “cs lr=1”, by 10.50 points, which is beyond the noise" in text


def test_a_report_without_scores_claims_nothing():
    unstarted = study_of(ArmRecord("comparison", "coco", "wan", "probe", {}, None))
    text = summary_of(studies=[unstarted])
    assert text.startswith("There are no test scores to compare yet.\nSome results are missing.")


def test_further_answers_open_their_section():
    document, _ = build_report(loose=[sweep("an", [55], name=n, dataset=n) for n in "abcde"])
    (comparison,) = (each for each in document.blocks[2:] if each.title == "Comparison")
    assert len(document.blocks[0].blocks) == 4 + 1
    assert comparison.blocks[0].startswith("On e (probe), “an” reaches")


def key_of(document):
    return [block.meanings for block in document.walk() if isinstance(block, Glossary)]


def test_the_key_describes_every_built_in_method_and_metric():
    assert BUILT_IN.keys() == METHODS.keys()
    _, terms = key_of(build_report(loose=[sweep("an", [55])], metrics=list(LABELS))[0])
    assert len({terms[label] for label in LABELS.values()}) == len(LABELS)


def test_the_key_has_plug_ins_and_display_names_in_their_order():
    own = sweep("hill", [56], versions={PLUGIN: "01"}, summary="my own hill")
    old = sweep("old", [57], versions={PLUGIN: "02"})
    arms = tuple(arm("comparison", each) for each in (sweep("an", [55]), own, old))
    document, _ = build_report([StudyRecord("study", "run", "", arms, {"hill": "Ours"})])
    assert list(key_of(document)[0].items()) == [
        ("Ours (hill)", "A plug-in: my own hill."),
        ("an", BUILT_IN["an"]),
        ("old", "A plug-in, with no summary in the record."),
    ]
