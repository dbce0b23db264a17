"""What each built-in method does, in words for a reader who has not seen its paper.

They are here because the methods' own modules need torch, which a report does not.
"""

_LARGE_LOSS = "Takes unknown labels as negative, but {} (Kim et al. 2022)."
_COUNT_TERM = (
    "As {}, and after a warm-up, holds the sum of an image's outputs to its {} label count."
)
BUILT_IN = {
    "full": "Trains on all labels, as an upper bound.",
    "logistic": "Logistic regression on frozen features, with unknown labels taken as negative.",
    "zero_shot": "Scores images by the class names with an image–text model, and does not train.",
    "an": "Assume negative: takes every unknown label as negative (Cole et al. 2021).",
    "an_ls": "Takes unknown labels as negative, with label smoothing (Cole et al. 2021).",
    "wan": (
        "Weak assume negative: takes unknown labels as negative, with a small weight (Cole et "
        "al. 2021)."
    ),
    "epr": (
        "Expected positive regularisation: holds the sum of the outputs to the mean label count "
        "(Cole et al. 2021)."
    ),
    "role": (
        "Estimates the unknown labels in a table that trains with the model (Cole et al. 2021)."
    ),
    "em": (
        "Entropy maximisation: keeps the outputs for unknown labels uncertain (Zhou et al. 2022)."
    ),
    "em_apl": (
        "Entropy maximisation, after which the lowest outputs become soft negative labels (Zhou "
        "et al. 2022)."
    ),
    "ll_r": _LARGE_LOSS.format("drops those with the largest losses"),
    "ll_ct": _LARGE_LOSS.format("flips those with the largest losses for one step"),
    "ll_cp": _LARGE_LOSS.format("flips those with the largest losses for good"),
    "ll_r_boostlu": (
        "Drops the largest losses of unknown labels, and boosts the class maps before pooling "
        "(Kim et al. 2023)."
    ),
    "gr": "Generalised robust loss: gives unknown labels soft targets (Chen et al. 2024).",
    "hill": (
        "Takes unknown labels as negative, with little weight on those that look positive "
        "(Zhang et al. 2021)."
    ),
    "vlpl": (
        "Entropy maximisation, with positive pseudo-labels from an image–text model (Xing et "
        "al. 2024)."
    ),
    "gpr": (
        "A robust loss, with pseudo-labels of both signs from an image–text model (Tran et al. "
        "2025)."
    ),
    "plc": (
        "Takes unknown labels as negative, and makes two augmented views agree (Xie et al. 2022)."
    ),
    "cs": (
        "Cardinality statistics: holds the outputs for unknown labels between two thresholds, "
        "which come from the mean and the largest label count (Gharib et al. 2025)."
    ),
    "cs_cd": (
        "Warms up as cs, and then holds the sum of an image's outputs to a label count that is "
        "estimated from the distribution of counts (Gharib et al. 2025)."
    ),
    "cs_ic": (
        "Warms up as cs, and then holds the sum of an image's outputs to its true label count "
        "(Gharib et al. 2025)."
    ),
    "cs_oracle": "A simulation of cs_cd that ranks images by their true label count plus noise.",
    "cs_apl": "As em_apl, with the thresholds of cs in place of the entropy term.",
    "cs_role": "As role, with the thresholds of cs in place of its regulariser.",
    "cs_apl_cd": _COUNT_TERM.format("cs_apl", "estimated"),
    "cs_role_cd": _COUNT_TERM.format("cs_role", "estimated"),
    "cs_apl_ic": _COUNT_TERM.format("cs_apl", "true"),
    "cs_role_ic": _COUNT_TERM.format("cs_role", "true"),
    "supervised": "Trains on all labels with the asymmetric loss, as an upper bound.",
    "lpa_an": (
        "Has one label for every image (LPA), and takes the others as negative under the "
        "asymmetric loss."
    ),
    "lpa_pl": (
        "Has one label for every image (LPA), and adds pseudo-labels where a teacher is sure."
    ),
    "ipa_asl": (
        "Has all labels for some images (IPA), and trains on those with the asymmetric loss."
    ),
    "ipa_pl": "Has all labels for some images (IPA), and lets a teacher label the others.",
}
