"""`tuner report --bundle`: a zip file from which a reviewer can check and repeat a report."""
