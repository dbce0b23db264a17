"""A loss on features: tuner sweep digits two_views --plugin examples/two_views.py"""

import torch.nn.functional as F
from torch import nn

from tuner.plugin import Setting, built_in, method


class TwoViews(built_in("wan")):
    """wan, and a learned layer that predicts an image's features from those of a second view."""

    parameters = (Setting("agreement", float, "weight of the term on features", at_least=0),)
    reads_features = True
    strong_view = True

    def __init__(self, context):
        super().__init__(context)
        self.predictor = nn.Linear(context.feature_width, context.feature_width)

    def compute(self, logits, batch):
        predicted = self.predictor(batch.strong_features)
        distance = 1 - F.cosine_similarity(predicted, batch.features.detach()).mean()
        return super().compute(logits, batch) + self.parameter("agreement").flatten() * distance


TWO_VIEWS = method("two_views", TwoViews, stages=[{"agreement": [0.01, 0.1]}])
