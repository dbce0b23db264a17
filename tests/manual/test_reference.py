"""The generated reference is current, and leaves out nothing that is public."""

import inspect
import re

import pytest

import tuner
import tuner.plugin
from docs.generate_reference import HOW_TO_UPDATE, PAGE, VARIABLES, render
from tests.manual.pages import ROOT
from tuner._cli.flags import GLOBAL
from tuner._cli.main import main
from tuner._cli.parser import COMMANDS
from tuner._planning.list_command import list_choices
from tuner._workspace.workspace import Workspace

TEXT = render()


def section(heading):
    return TEXT.partition(f"# {heading}\n")[2].partition("\n##")[0]


def test_the_committed_page_is_current():
    assert PAGE.read_text() == TEXT, f"docs/reference.md is out of date. Run: {HOW_TO_UPDATE}"


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_a_command_has_the_flags_that_its_help_shows(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.name.split(), "--help"])
    shown = re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", capsys.readouterr().out)
    everywhere = {"--help", *(flag.names[0] for flag in GLOBAL.flags)}
    listed = re.findall(r"`(?:-\w, )?(--[a-z-]+)", section(f"tuner {command.name}"))
    assert set(listed) >= set(shown) - everywhere


def test_it_has_every_setting_that_tuner_list_shows(tmp_path):
    listed = re.findall(r"(?m)^\| `(\w+)` \|", TEXT.partition("\n## Settings")[2])
    assert set(listed) >= set(list_choices(Workspace.locate(tmp_path), ())["settings"])


def test_it_has_every_environment_variable():
    packages = "tuner", "trainables", "search_spaces", "analysis"
    code = (file.read_text() for name in packages for file in (ROOT / name).rglob("*.py"))
    assert {name for text in code for name in re.findall(r"\bTUNER_\w+", text)} <= set(VARIABLES)


@pytest.mark.parametrize("module", [tuner, tuner.plugin])
def test_every_public_name_is_described(module):
    for name in module.__all__:
        description = inspect.getdoc(getattr(module, name))
        assert description and description.partition("\n")[0] in section(name)
