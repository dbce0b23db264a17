"""The seconds that an image takes in each mode: given, measured, or inferred."""

import statistics
from collections.abc import Mapping

from search_spaces.errors import unknown_choice
from search_spaces.settings import Setting
from search_spaces.strategies import MODES, TIME_RATIOS
from tuner._results import LabellingTime

_ASSUMED_FOR_ALL_LABELS = 30.0


def known_prices(
    given: Mapping[str, object], measured: Mapping[str, tuple[float, int]]
) -> dict[str, LabellingTime]:
    known = {
        mode: LabellingTime(seconds, f"measured on {images} images")
        for mode, (seconds, images) in measured.items()
        if seconds > 0
    }
    for mode, text in given.items():
        if mode not in MODES:
            raise unknown_choice("--seconds mode", mode, MODES)
        setting = Setting(f"--seconds {mode}", float, at_least=0.01, at_most=86_400)
        known[mode] = LabellingTime(float(setting.parse(text)), "given")
    return known


def prices_of(
    given: Mapping[str, object], measured: Mapping[str, tuple[float, int]]
) -> dict[str, LabellingTime]:
    known = known_prices(given, measured)
    anchors = [mode for mode in known if mode != "count"] or list(known)
    if "ipa" in known:
        anchors = ["ipa"]
    if anchors:
        whole = statistics.geometric_mean(known[m].seconds / TIME_RATIOS[m] for m in anchors)
    else:
        whole = _ASSUMED_FOR_ALL_LABELS
        known["ipa"] = LabellingTime(whole, "assumed")
    source = f"the paper's ratio to {' and '.join(anchors or ['ipa'])}"
    inferred = {mode: LabellingTime(whole * TIME_RATIOS[mode], source) for mode in MODES}
    if anchors == ["count"]:
        known["ipa"] = LabellingTime(whole, "assumed equal to count")
    inferred["count"] = LabellingTime(whole, "assumed equal to ipa")
    return inferred | known
