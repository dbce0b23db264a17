"""Users' text in a file that a spreadsheet may open."""


def as_text(text: str) -> str:
    """Marked, if it would be run as a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky else text
