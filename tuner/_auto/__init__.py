"""`tuner auto`: the best model that the labels allow, within a time limit."""
