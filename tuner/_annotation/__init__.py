"""`tuner annotate`: the labelling page, its journal, and what is made of the answers."""
