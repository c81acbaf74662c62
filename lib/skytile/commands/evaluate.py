from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.detecting import (
    MODEL_HELP,
    NumberRange,
    model_options,
    run_option,
    share_text,
)
from skytile.commands.options import (
    dest_option,
    json_option,
    moved_source_option,
    snapshot_option,
    source_option,
)
from skytile.commands.output import counted, show, table
from skytile.core.extras import extra
from skytile.core.progress import bar
from skytile.core.text import first_few
from skytile.detection.settings import Options
from skytile.recipe import SPLIT_SPELLINGS

if TYPE_CHECKING:
    from skytile.detection.point_scoring import PointScores
    from skytile.detection.scoring import Scores


@click.command("evaluate", epilog=MODEL_HELP)
@click.argument("model_name", metavar="MODEL")
@click.argument("dest")
@click.option(
    "--split", type=click.Choice(list(SPLIT_SPELLINGS)), default="test", show_default=True
)
@click.option("--only-with-objects", is_flag=True, help="Leave out sources that hold no object.")
@click.option("--plot", metavar="FILE.png", help="For the plot of AP by area.  [in a RUN]")
@click.option(
    "--radius",
    type=NumberRange(0, min_open=True),
    metavar="PX",
    help="How near a point a detection must be.  [half the point's box]",
)
@model_options()
@snapshot_option
@moved_source_option
@source_option
@dest_option
@run_option
@json_option
def command(
    model_name: str,
    dest: str,
    split: str,
    only_with_objects: bool,
    plot: str | None,
    radius: float | None,
    options: Options,
    snapshot: int | str | None,
    source: str | None,
    source_option: dict[str, Any],
    dest_option: dict[str, Any],
    run_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Score a model on the full sources of a split."""
    import skytile
    from skytile.detection.models import open_model
    from skytile.storage import file_at

    if plot and not plot.lower().endswith(".png"):
        raise click.BadParameter("name a file that ends in .png", param_hint="--plot")
    model = open_model(model_name, options.classes, run_option)
    with extra("evaluate"):
        from skytile.detection.evaluation import detect_on, held_out, plot_name, was_trained_on
        from skytile.detection.plots import by_area_png
        from skytile.detection.point_scoring import score_points
        from skytile.detection.scoring import score

    split, mode = SPLIT_SPELLINGS[split], options.mode
    data = skytile.open(dest, snapshot, dest_option)
    store, name = file_at(plot, run_option) if plot else (None, "")
    if model.run and not store:
        store, name = model.run.store, plot_name(model.run, data, split, mode)
    if store:
        store.check_output()
    parts = held_out(data, split, only_with_objects)
    sources = data.source_store(source, source_option)
    images = detect_on(model, options, parts, sources, data.classes, bar)
    scores = score(images, data.classes)
    points = score_points(images, data.classes, radius, options.confident_score)

    title = (
        f"AP50 {share_text(scores.ap50)}, AP50:95 {share_text(scores.ap)} on "
        f"{counted(len(parts), f'{split} source')} of snapshot {data.snapshot.number}, {mode}"
    )
    result = {"split": split, "mode": mode, "snapshot": data.snapshot.number, "sources": len(parts)}
    present = [kind for kind, each in scores.by_class.items() if each.count]
    unknown = [kind for kind in present if model.classes and kind not in model.classes]
    lines, plotted = [f"{title}.", "", *_tables(scores)], store and store.url_of(name)
    if points:
        lines += [
            f"Points, against scores of {options.confident_score} or more:",
            *_by_distance(points),
            "",
        ]
    if unknown:
        lines.append(f"Classes that the model never knew count as 0: {first_few(unknown)}.")
    if model.run and not was_trained_on(model.run, data):
        lines.append(
            f"The run was trained on {model.run.dataset}. Unless this dataset has the same "
            "splits, the model may have seen these sources, and the score would flatter it."
        )
    if store:
        store.write(name, by_area_png(scores, title))
        lines.append(f"Plot: {plotted}")
    more = {"points": points and asdict(points), "plot": plotted, "unknown_classes": unknown}
    show(result | asdict(scores) | more, lines, as_json)


def _tables(scores: "Scores") -> Iterator[str]:
    by_area = [(f"{each.min_area:,.0f} to {each.max_area:,.0f}", each) for each in scores.by_area]
    for heading, group in (("class", scores.by_class.items()), ("box area, square px", by_area)):
        rows = [
            (key, each.count, share_text(each.ap50), share_text(each.ap)) for key, each in group
        ]
        yield from table([(heading, "objects", "AP50", "AP50:95"), *rows])
        yield ""


def _by_distance(points: "PointScores") -> list[str]:
    rows = [
        (
            name,
            each.count,
            each.found,
            share_text(each.precision),
            share_text(each.recall),
            f"{each.count_error:+,}",
        )
        for name, each in points.by_class.items()
    ]
    return table([("class", "points", "found", "precision", "recall", "error in count"), *rows])
