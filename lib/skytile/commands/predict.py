from dataclasses import asdict
from typing import Any

import click

from skytile.commands.detecting import NumberRange, device_option, mode_option, run_option
from skytile.commands.options import json_option, source_option
from skytile.commands.output import counted, show, table
from skytile.core.extras import train_extra
from skytile.core.progress import bar
from skytile.detection.settings import MIN_SCORE, Mode


@click.command("predict")
@click.argument("run")
@click.argument("images")
@click.option("--out", metavar="FILE.json", required=True, help="For the COCO results.")
@mode_option
@click.option(
    "--min-score",
    type=NumberRange(0.001, 1),
    default=MIN_SCORE,
    show_default=True,
    help="Leave out detections below this. Keep it low for AP, and raise it for counting.",
)
@click.option("--pictures", metavar="FOLDER", help="Also write each image with its boxes drawn.")
@device_option
@source_option
@run_option
@json_option
def command(
    run: str,
    images: str,
    out: str,
    mode: Mode,
    min_score: float,
    pictures: str | None,
    device: str,
    source_option: dict[str, Any],
    run_option: dict[str, Any],
    as_json: bool,
) -> None:
    """Detect objects in full images.

    IMAGES is one image or a folder, and is opened with --source-option. --out and --pictures are
    opened with --run-option.
    """
    from skytile.storage import file_at, open_store

    if not out.lower().endswith(".json"):
        raise click.BadParameter("name a file that ends in .json", param_hint="--out")
    with train_extra():
        from skytile.detection.detector import Detector
        from skytile.detection.prediction import PICTURE_SCORE, list_images, predict
        from skytile.detection.run_folder import RunFolder

    folder = RunFolder(open_store(run, run_option))
    detector = Detector(folder, mode, device, min_score)
    listing = list_images(images, source_option, folder.store)
    store, name = file_at(out, run_option)
    drawn = open_store(pictures, run_option) if pictures else None
    result = predict(detector, listing, (store, name), drawn, bar)

    found = f"{counted(result.detections, 'detection')} in {counted(result.images, 'image')}"
    rows = [(kind, k, result.confident.get(kind, 0)) for kind, k in result.category_ids.items()]
    lines = [f"{found}: {store.url_of(name)}", ""]
    lines += table([("class", "category_id", f"score {PICTURE_SCORE} or more"), *rows])
    lines += [f"Set aside {path}: {cause}" for path, cause in result.set_aside.items()]
    show(asdict(result), [*lines, *result.remarks], as_json)
