"""What a table or figure links to: its files, and its runs in MLflow."""

from urllib.parse import quote

from analysis.document import Exhibit, Table


def file_links(block: Exhibit) -> dict[str, str]:
    """Return the path of each of its files within the report's folder, by the kind of file."""
    if isinstance(block, Table):
        latex = {} if block.data_only else {"LaTeX": f"tables/{block.name}.tex"}
        return {**latex, "CSV": f"tables/{block.name}.csv"}
    links = {"LaTeX": f"figures/{block.name}.tex"}
    if block.numbers:
        links["CSV"] = f"figures/{block.name}.csv"
    elif block.table:
        links["CSV"] = f"tables/{block.table}.csv"
    return {**links, "PDF": f"figures/{block.name}.pdf", "PNG": f"figures/{block.name}.png"}


def run_url(address: str, run: str) -> str:
    """MLflow's page redirects this to the run, in whichever experiment it is."""
    return f"{address}/#/runs/{quote(run, safe='')}"


def counterpart_text(block: Exhibit) -> str:
    return f"It corresponds to {block.counterpart}." if block.counterpart else ""
