"""Gathering the sections, and filling in the template."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2

from skytile.core.errors import SkytileError, UsageError
from skytile.core.progress import Progress, silent
from skytile.core.text import percent, printable
from skytile.dataset.losses import nothing_was_lost
from skytile.dataset.reader import Reader
from skytile.dataset.selection import Selection
from skytile.pipeline.plan.advice import advise
from skytile.report.census import take_census
from skytile.report.changes import changes
from skytile.report.class_table import class_rows
from skytile.report.drawing import CLASS_COLOURS
from skytile.report.gallery import gallery
from skytile.report.ground_map import ground_map
from skytile.report.overlap_graph import overlap_graph
from skytile.report.panels import HEIGHT, WIDTH
from skytile.report.resolution import resolution
from skytile.report.scatter import SIDE, scatter
from skytile.report.source_grid import source_grid
from skytile.sources.gsd import as_text
from skytile.storage import Location, file_at

_MOST_CHARACTERS = 600  # of any one name or reason


@dataclass(frozen=True, slots=True)
class Report:
    out: str
    bytes: int
    snapshot: int
    advice: str | None
    remarks: list[str]


def write_report(
    data: Reader,
    out: Location,
    out_options: Mapping[str, Any] | None = None,
    source: str | None = None,
    source_options: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    tiles: int | None = None,
) -> Report:
    """`tiles` is how many to show, in place of a few from each split."""
    # No file of a dataset or a flight has such a name, so none can be overwritten by a slip.
    if not os.fspath(out).lower().endswith((".html", ".htm")):
        raise UsageError(f"--out is {os.fspath(out)!r}; use a file name that ends in .html")
    store, name = file_at(out, out_options)

    census, recipe, remarks = take_census(data, progress), data.recipe, []
    advice = str(advise(census.sizes)) if len(census.sizes) else None
    example = None
    if census.example:
        open_source = partial(data.source_store, source, source_options)
        example = source_grid(data, *census.example, open_source)
        if example.unreadable:
            remarks.append(
                f"One source is pieced together from its tiles, as SOURCE was not readable "
                f"({example.unreadable}); --source says where it is now."
            )
    try:
        changed, incomparable = changes(data), None
    except SkytileError as error:
        changed, incomparable = None, f"The previous snapshot cannot be compared: {error}."
        remarks.append(incomparable)

    scales = resolution(census.sources, bool(data.snapshot.recipe.get("gsd")))
    remarks += [scales.advice] if scales and scales.advice else []

    lost = data.snapshot.counts.lost
    overlap = (recipe.tile[0] - recipe.stride_px[0], recipe.tile[1] - recipe.stride_px[1])
    page = _template().render(
        name=data.store.url.rstrip("/").rpartition("/")[2],
        snapshot=data.snapshot,
        counts=data.snapshot.counts,
        nothing_lost=nothing_was_lost(data.snapshot.counts, data.snapshot.unread),
        recipe=recipe,
        overlap=overlap,
        sources=census.sources,
        advice=advice,
        ground=ground_map(census.sources, recipe.footprint),
        graph=overlap_graph(data, census.sources),
        withheld_objects=sum(n for reason, n in lost.items() if reason.startswith("withheld")),
        resolution=scales,
        scatter=scatter(census, recipe.tile, overlap),
        classes=class_rows(data.snapshot, census),
        tiles=gallery(data, tiles, progress),
        is_selection=isinstance(data.snapshot, Selection),
        example=example,
        changes=changed,
        incomparable=incomparable,
    )
    store.write(name, content := page.encode())
    return Report(store.url_of(name), len(content), data.snapshot.number, advice, remarks)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,.0f}".format, text=_text, percent=percent, length_m=as_text
    )
    environment.globals.update(COLOURS=CLASS_COLOURS, SIDE=SIDE, WIDTH=WIDTH, HEIGHT=HEIGHT)
    return environment.get_template("page.html")


def _text(value: object) -> str:
    """A user's text. Autoescape sees to its markup."""
    text = str(value)
    return printable(text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}\u2026")
