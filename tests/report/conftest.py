from html.parser import HTMLParser

import pytest

import skytile
from skytile.report import write_report
from support.flights import SMALL, put


class Page(HTMLParser):
    """The elements and the text of each section."""

    def __init__(self, html):
        super().__init__()
        self.elements, self._pieces, self._section = [], {}, "head"
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self._section = attributes["id"] if tag == "section" else self._section
        self.elements.append((self._section, tag, attributes))
        self.handle_data(" " if tag in ("td", "th", "dd", "dt") else "")

    def handle_data(self, data):
        self._pieces.setdefault(self._section, []).append(data)

    def text(self, section):
        return " ".join("".join(self._pieces[section]).split())

    def find(self, section, tag, kind=None):
        return [
            attributes
            for *place, attributes in self.elements
            if place == [section, tag] and kind in (None, *attributes.get("class", "").split())
        ]


@pytest.fixture
def parse():
    return Page


@pytest.fixture
def report(tmp_path):
    """Tiles these files into `dest`, unless they are None, and reads the report on it."""

    def make(files=None, **settings):
        if files is not None:
            skytile.tile(put(tmp_path / "source", files), tmp_path / "dest", **SMALL | settings)
        write_report(skytile.open(tmp_path / "dest"), tmp_path / "page.html")
        return Page((tmp_path / "page.html").read_text("utf-8"))

    return make
