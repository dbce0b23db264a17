"""`tuner plan`: how to spend a labelling budget."""
