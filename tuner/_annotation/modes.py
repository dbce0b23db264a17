"""The ways to label an image. All but `count` are from the annotation-cost paper, section 3.1."""

MODES = {
    "lpa-1": "the most prominent class",
    "lpa-2": "the most prominent class of the first super-class present, in a random order",
    "lpa-3": "the first class present of the first super-class present, both in a random order",
    "ipa": "every class present",
    "count": "the most prominent class, and how many classes are present",
}
NEED_SUPER_CLASSES = ("lpa-2", "lpa-3")
