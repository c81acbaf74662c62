"""Results, as text for people or as one JSON object."""

import io
import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from skytile.core.text import first_few, printable

if TYPE_CHECKING:
    from skytile.dataset.snapshot import FlightChanges


def escape_what_cannot_be_encoded() -> None:
    """A name may be in any script, while a pipe on Windows or under cron may take only one."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def echo(text: str, *, err: bool = False) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))), err=err)


def show(result: Mapping[str, Any], lines: Sequence[str], as_json: bool) -> None:
    echo(json.dumps(result) if as_json else "\n".join(lines))


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """The first column is set left and the others right."""
    cells = [
        [f"{cell:,}" if isinstance(cell, int) else _shown(cell) for cell in row] for row in rows
    ]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells
    ]


def _shown(cell: object) -> str:
    """As it will be printed, so that columns are as wide as they need to be."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return printable(str(cell)).encode(encoding, "backslashreplace").decode(encoding)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def flight_lines(changes: "FlightChanges") -> list[str]:
    verbs = {"Added": changes.added, "Changed": changes.changed_flights, "Removed": changes.removed}
    return [
        f"{verb} {counted(len(flights), 'flight')}: {first_few(flights)}."
        for verb, flights in verbs.items()
        if flights
    ]


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
