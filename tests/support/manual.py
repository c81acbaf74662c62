"""Code from the manual, for tests that need more around it than tests/test_docs.py gives."""

import re

from support.flights import ROOT


def code_under(page, heading):
    """The blocks of one section, by language."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return dict(re.findall(r"^```(\w+)\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
