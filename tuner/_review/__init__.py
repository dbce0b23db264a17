"""`tuner review`: finds the labels to check and the images to label, from out-of-fold scores."""
