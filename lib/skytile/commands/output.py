"""Results, as text for people or as one JSON object."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

from skytile.core.text import printable


def echo(text: str, *, err: bool = False) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))), err=err)


def show(result: Mapping[str, Any], lines: Sequence[str], as_json: bool) -> None:
    echo(json.dumps(result) if as_json else "\n".join(lines))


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
