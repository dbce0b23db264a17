"""`--help`, its examples, and completion in the shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from search_spaces.errors import UserError
from tuner._cli.main import main
from tuner._cli.parser import COMMANDS, parse_arguments

every_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def show(*words):
        with pytest.raises(SystemExit, match="0"):
            main([*words, "--help"])
        return capsys.readouterr().out

    return show


def examples_in(text):
    return [parse_arguments(shlex.split(line)) for line in re.findall(r"(?m)^  tuner (.*)", text)]


def test_the_first_screen_leads_to_a_command_and_the_rest_lists_them_all(help_of):
    text = help_of()
    first, *_ = examples_in("\n".join(text.splitlines()[:12]))
    assert (first.command, first.dataset) == ("sweep", "digits")
    assert all(f"\n  {command.name} " in text for command in COMMANDS)
    assert max(map(len, text.splitlines())) <= 80
    assert re.findall(r"\n  data (\w+)", help_of("data")) == ["add", "check", "fetch"]


@every_command
def test_a_command_shows_examples_of_itself(command, help_of):
    examples = examples_in(help_of(*command.name.split()))
    assert len(examples) in (1, 2)
    assert all(example.run is command.run for example in examples)


@every_command
def test_a_flag_says_its_default(command):
    for flag in command.flags:
        default = flag.options.get("default")
        if default not in (None, "", []):
            shown = f"{default:g}" if isinstance(default, float) else default
            assert f"(default: {shown})" in flag.help


def test_the_common_flags_come_first(help_of):
    flags = re.findall(r"(?m)^  (--[a-z-]+)", help_of("sweep"))
    assert flags[:3] == ["--data", "--preset", "--set"] and flags[-1] == "--json"


@pytest.mark.parametrize(
    ("line", "flag"),
    [("sweep digits an --presets", "--preset"), ("data add a b --worksapce", "--workspace")],
)
def test_a_misspelt_flag_gets_a_suggestion(line, flag):
    with pytest.raises(UserError, match=f"Did you mean '{flag}'"):
        parse_arguments(line.split())


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tuner s", {"sweep", "study", "status"}),
        ("tuner data f", {"fetch"}),
        ("tuner sweep di", {"digits"}),
        ("tuner sweep digits cs_c", {"cs_cd"}),
        ("tuner sweep digits cs --pr", {"--preset", "--prune"}),
        ("tuner sweep digits cs --set lam", {"lambda="}),
        ("tuner study compa", {"comparison"}),
        ("tuner data add pets lab", {"labels.csv"}),
    ],
)
def test_bash_completes_a_word(line, expected, tmp_path):
    (tmp_path / "labels.csv").touch()
    # Outside a real completion, `compopt` fails, and there is no terminal for it to adjust.
    script = """
        eval "$(register-python-argcomplete tuner)"
        compopt() { :; }
        COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        $(complete -p tuner | sed 's/.*-F //')
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    words = "bash", "-c", script, "bash", line
    done = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == expected
    assert [file.name for file in tmp_path.iterdir()] == ["labels.csv"]
