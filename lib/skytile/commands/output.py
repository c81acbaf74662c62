"""Results go to stdout and progress to stderr."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import click

from skytile.core.progress import bar as progress

__all__ = ["counted", "printable", "progress", "show", "size_text", "table"]


def printable(text: str) -> str:
    """File and class names must not steer the terminal."""
    unsafe = "[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], text)


def show(result: Mapping[str, Any], lines: Sequence[str], as_json: bool) -> None:
    click.echo(json.dumps(result) if as_json else printable("\n".join(lines)))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """The first column is set left and the others right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
