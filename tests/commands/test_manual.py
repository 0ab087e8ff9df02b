"""The manual's commands and links, against the product."""

import re
import shlex
from pathlib import Path

import click
import pytest

from evreef.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_examples_use_real_options_and_replace_none_of_their_outputs(page):
    blocks = re.findall(r"^```(?:ba)?sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    context, outputs = click.Context(main), []
    for words in (shlex.split(line, comments=True) for line in lines if line.startswith("evreef ")):
        if "SEQ" not in words:  # That is a synopsis.
            command = main.get_command(context, words[1])
            options, extra, _ = command.make_parser(click.Context(command)).parse_args(words[2:])
            assert not extra
            outputs += [options["output"]] if "-o" in words else []
    assert len(outputs) == len(set(outputs))


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
