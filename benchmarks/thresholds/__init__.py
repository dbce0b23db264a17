"""Compares threshold rules on single-positive validation labels. See `__main__.py`."""
