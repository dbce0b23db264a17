from analysis.document import Plot, Table
from search_spaces.papers.annotation import annotation_arms
from search_spaces.presets import PRESETS
from tests.analysis.fixed_records import FakeReader, ablation_arm, build_report, study_of

STUDIES = "annotation_cost", "annotation_baselines", "annotation_noise", "cooccurrence"


class WithoutGallery(FakeReader):
    def gallery(self, sweep):
        return None


def test_each_study_counts_its_leads_and_names_the_papers_numbers_apart():
    arms = []
    for study in STUDIES:
        for each in annotation_arms(study, PRESETS["probe"], ()):
            lead = 2 if each.method.startswith("ipa") else 0
            scores = [60 + lead, 61 + lead, 62.1 + lead]
            arms.append(ablation_arm(study, each.method, scores, **each.factors))
    document, _ = build_report([study_of(*arms)], reader=WithoutGallery())
    *answers, _ = document.blocks[0].blocks
    assert len(answers) == 3
    for answer in answers:
        assert "by +2.00 to +2.00 points of test mAP" in answer
        assert answer.endswith("Of 6 comparisons: IPA is ahead beyond seed noise in 6.")
    exhibits = [block for block in document.walk() if isinstance(block, Table | Plot)]
    numbers = {each.counterpart.removesuffix(" of the annotation-cost paper") for each in exhibits}
    assert numbers == {"", "Table 1", "Table 2", "Table 3", "Figure 4", "Figure 5"}
    assert not [each for each in exhibits if each.caption.startswith(("Table", "Figure"))]
