"""Reads the manual's pages and their examples. A page's name is its path in docs/, less `.md`."""

import re
from typing import NamedTuple

from conftest import SOURCE

DOCS = SOURCE / "docs"
PAGES = ["../README", *sorted(str(path.relative_to(DOCS).with_suffix(""))
                              for path in DOCS.rglob("*.md"))]
FENCE = re.compile(r"(?:^`(?P<file>[\w.]+)`[^\n]*:\n\n)?"
                   r"^```(?P<kind>\w*) ?(?P<label>[^\n]*)\n(?P<text>.*?)^```", re.M | re.S)


class Block(NamedTuple):
    page: str
    file: str  # if the line above says which it is, as in "`app.dw`:"
    kind: str
    label: str  # what follows the kind
    text: str


def text(page):
    return (DOCS / f"{page}.md").read_text()


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", text(page))


def blocks(*pages, kind=None):
    """Of those pages, or of all."""
    found = [Block(page, *fence) for page in pages or PAGES for fence in FENCE.findall(text(page))]
    return [block for block in found if kind in (None, block.kind)]


def examples(kind, *pages):
    found = [block.text for block in blocks(*pages, kind=kind)]
    assert found
    return found


def rule(name):
    """The first example in the chapters that has a rule with that @id."""
    return next(text for text in examples("cedar", "policies", "cookbook")
                if f'@id("{name}")' in text)


def cells(table):
    """A Markdown table's heading and rows."""
    heading, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]]
                         for line in table.splitlines() if line.startswith("|")]
    return heading, rows


def promised(example):
    """An example's comments are what it prints."""
    return re.findall(r"(?:  #|; //) (.*)", example)
