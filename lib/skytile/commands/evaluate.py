from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.detecting import device_option, mode_option, run_option, share_text
from skytile.commands.options import (
    dest_option,
    json_option,
    moved_source_option,
    snapshot_option,
    source_option,
)
from skytile.commands.output import counted, show, table
from skytile.core.extras import train_extra
from skytile.core.progress import bar
from skytile.core.recipe import SPLIT_SPELLINGS
from skytile.core.text import first_few
from skytile.detection.settings import Mode

if TYPE_CHECKING:
    from skytile.detection.scoring import Scores


@click.command("evaluate")
@click.argument("run")
@click.argument("dest")
@click.option(
    "--split", type=click.Choice(list(SPLIT_SPELLINGS)), default="test", show_default=True
)
@mode_option
@click.option("--only-with-objects", is_flag=True, help="Leave out sources that hold no object.")
@click.option("--plot", metavar="FILE.png", help="For the plot of AP by area.  [default: in RUN]")
@device_option
@snapshot_option
@moved_source_option
@source_option
@dest_option
@run_option
@json_option
def command(
    run: str,
    dest: str,
    split: str,
    mode: Mode,
    only_with_objects: bool,
    plot: str | None,
    device: str,
    snapshot: int | None,
    source: str | None,
    source_option: dict[str, Any],
    dest_option: dict[str, Any],
    run_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Score a run on the full sources of a split."""
    import skytile
    from skytile.storage import file_at, open_store

    if plot and not plot.lower().endswith(".png"):
        raise click.BadParameter("name a file that ends in .png", param_hint="--plot")
    with train_extra():
        from skytile.detection.detector import Detector
        from skytile.detection.evaluation import detect_on, held_out, plot_name
        from skytile.detection.plots import by_area_png
        from skytile.detection.run_folder import RunFolder
        from skytile.detection.scoring import score

    split = SPLIT_SPELLINGS[split]
    folder = RunFolder(open_store(run, run_option))
    detector = Detector(folder, mode, device)
    data = skytile.open(dest, snapshot, dest_option)
    store, name = folder.store, plot_name(folder.record(), data, split, mode)
    if plot:
        store, name = file_at(plot, run_option)
    store.check_output()
    parts = held_out(data, split, only_with_objects)
    sources = data.source_store(source, source_option)
    scores = score(detect_on(detector, parts, sources, data.classes, bar), data.classes)

    title = (
        f"AP50 {share_text(scores.ap50)}, AP50:95 {share_text(scores.ap)} on "
        f"{counted(len(parts), f'{split} source')} of snapshot {data.snapshot.number}, {mode}"
    )
    store.write(name, by_area_png(scores, title))
    result = {"split": split, "mode": mode, "snapshot": data.snapshot.number, "sources": len(parts)}
    plotted = store.url_of(name)
    present = [kind for kind, each in scores.by_class.items() if each.count]
    unknown = [kind for kind in present if kind not in detector.classes]
    lines = [f"{title}.", "", *_tables(scores)]
    if unknown:
        lines.append(f"Classes that the run never knew count as 0: {first_few(unknown)}.")
    lines.append(f"Plot: {plotted}")
    show(result | asdict(scores) | {"plot": plotted, "unknown_classes": unknown}, lines, as_json)


def _tables(scores: "Scores") -> Iterator[str]:
    by_area = [(f"{each.min_area:,.0f} to {each.max_area:,.0f}", each) for each in scores.by_area]
    for heading, group in (("class", scores.by_class.items()), ("box area, square px", by_area)):
        rows = [
            (key, each.count, share_text(each.ap50), share_text(each.ap)) for key, each in group
        ]
        yield from table([(heading, "objects", "AP50", "AP50:95"), *rows])
        yield ""
