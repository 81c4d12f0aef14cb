"""Tests of examples and links in the docs. `cli/test_installed.py` runs the first steps."""

import re

import pytest
import typer
from manual import PAGES, parse_command_lines
from support import ROOT

from weldsight.cli.main import app

TEXTS = {page: page.read_text("utf-8") for page in PAGES}
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page, text in TEXTS.items()
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL)
]
ROOT_COMMAND = typer.main.get_command(app)
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def resolve_command(arguments):
    command = ROOT_COMMAND
    while arguments and hasattr(command, "commands") and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", TEXTS[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("code", EXAMPLES)
def test_python_examples_run_and_print_points(code, capsys):
    exec(code, {})
    assert re.search(r"\[ *-?\d+\.", capsys.readouterr().out)  # An array of coordinates.


@parametrize_pages
def test_shell_examples_parse(page):
    for arguments in parse_command_lines(TEXTS[page]):
        command, remaining = resolve_command(arguments)
        assert command.make_context(" ".join(arguments), remaining).params


@parametrize_pages
def test_commands_and_scripts_in_text_exist(page):
    for span in re.findall(r"`weldsight ([^`]*)`", TEXTS[page]):
        command, remaining = resolve_command(span.split())
        option_names = {
            name
            for parameter in command.params
            for name in parameter.opts + parameter.secondary_opts
        }
        assert {word for word in remaining if word.startswith("-")} <= {*option_names, "--help"}, (
            span
        )
    for script in re.findall(r"python (\S+\.py)", TEXTS[page]):
        assert (ROOT / script).is_file()


@parametrize_pages
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.is_file()
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_readme_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]*\.md)", TEXTS[ROOT / "README.md"])
    assert {ROOT / path for path in [*linked, "README.md"]} == set(PAGES)


@pytest.mark.parametrize("name", ["contributing.md", "methods.md"])
def test_source_paths_in_text_exist(name):
    source_paths = [path.as_posix() for path in (ROOT / "src/weldsight").rglob("*.py")]
    mentioned = re.findall(r"`(?:\.\./)?([\w/]+\.py)`", TEXTS[ROOT / "docs" / name])
    assert mentioned
    for suffix in mentioned:
        assert any(path.endswith(f"/{suffix}") for path in source_paths), suffix
