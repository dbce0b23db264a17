"""The searches that a user would write without tuner, on our model, data, losses and grids."""

SEEDS = 3
