"""Built-in losses inside another: tuner sweep digits blend --plugin examples/blend.py"""

from tuner.plugin import Loss, Setting, built_in, method


class Blend(Loss):
    """A weighted mean of `an` and of one other built-in loss."""

    parameters = (
        Setting("other", str, "the second loss", choices=("wan", "an_ls")),
        Setting("share", float, "its weight", at_least=0, at_most=1),
        Setting("late", bool, "whether it joins only after the first epoch", default=False),
        *built_in("an_ls").parameters,
    )

    def __init__(self, context):
        super().__init__(context)
        self.first = built_in("an")(context)
        self.second = built_in(self.option("other"))(context)

    def compute(self, logits, batch):
        if self.option("late") and batch.epoch == 1:
            return self.first(logits, batch)
        share = self.parameter("share").flatten()
        return (1 - share) * self.first(logits, batch) + share * self.second(logits, batch)


BLEND = method("blend", Blend, stages=[{"other": ["wan", "an_ls"], "share": [0.5, 0.9]}])
