"""Showing a page that a command serves."""

import os
import sys
import webbrowser


def open_if_watched(url: str) -> None:
    """Without a screen, Python would start a text browser in the terminal."""
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if sys.stdout.isatty() and has_screen:
        webbrowser.open(url)
