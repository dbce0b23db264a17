"""A command's result, on stdout."""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping


def print_result(arguments: Namespace, content: Mapping[str, object], text: str) -> None:
    # A terminal that lacks ± or × should not cost the user a finished sweep's summary.
    encoding = sys.stdout.encoding or "utf-8"
    output = json.dumps(content, indent=2) if arguments.json else text
    print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
