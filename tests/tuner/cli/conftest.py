import json
import shlex

import pytest

from tuner._cli.main import main


@pytest.fixture
def data(capsys):
    """A function that runs `tuner data`, and returns its JSON, or its error if one is expected."""

    def run(command, status=0):
        assert main(["data", *shlex.split(command), "--json"]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run
