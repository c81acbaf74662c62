from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from skytile.commands.detecting import MODEL_HELP, model_options, run_option
from skytile.commands.options import json_option, source_option
from skytile.commands.output import counted, show, table
from skytile.core.progress import bar
from skytile.detection.settings import VIDEO_EVERY, Options

if TYPE_CHECKING:
    from skytile.detection.prediction import Predicted

_CLASSES_SHOWN = 20  # with more, those that were never found are left out


@click.command("predict", epilog=MODEL_HELP)
@click.argument("model")
@click.argument("images")
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    help=".geojson for objects on the map, .parquet or .csv for detections, .json for COCO.",
)
@click.option(
    "--pictures", metavar="FOLDER", help="Also write each image with its boxes, and an overview."
)
@click.option("--fresh", is_flag=True, help="Do again the images that earlier runs have done.")
@click.option("--count/--no-count", default=True, help="Join the sightings of each object.  [on]")
@click.option("--video-every", metavar="TIME", help=f"Take a frame this often.  [{VIDEO_EVERY}]")
@model_options()
@source_option
@run_option
@json_option
def command(model: str, options: Options, as_json: bool, **request: Any) -> None:
    """Detect objects in full images.

    IMAGES is one image or a folder, and is opened with --source-option. MODEL, --out and
    --pictures are opened with --run-option. Run again, it does only the images that are new.
    """
    from skytile.detection.prediction import Request, predict

    result = predict(model, Request(**request), options, bar)
    show(asdict(result), list(_lines(result, options.confident_score)), as_json)


def _lines(result: "Predicted", confident: float) -> Iterator[str]:
    found = f"{counted(result.detections, 'detection')} in {counted(result.images, 'image')}"
    yield f"{found}: {result.out}"
    if earlier := result.images - result.new_images:
        yield f"Done by an earlier run, which --fresh would do again: {counted(earlier, 'image')}."
    rows = [
        (name, number, result.confident.get(name, 0), (result.objects or {}).get(name, 0))
        for name, number in result.category_ids.items()
        if name in result.confident or len(result.category_ids) <= _CLASSES_SHOWN
    ]
    heading = "class", "category_id", f"score {confident} or more", "objects"
    yield ""
    yield from table([row[: 3 if result.objects is None else 4] for row in (heading, *rows)])
    if result.spread_m is not None:
        yield f"For 19 in 20 objects, the sightings lie within {result.spread_m:g} m of each other."
    yield from (f"Set aside {path}: {cause}" for path, cause in result.set_aside.items())
    yield from result.remarks
