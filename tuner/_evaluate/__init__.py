"""`tuner evaluate`: scores an exported model on labelled images, and shows where it goes wrong."""
